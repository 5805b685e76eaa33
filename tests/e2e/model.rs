//! After any sequence of everyday actions, a gate and a push give the same verdict as a fresh clone
//! without caches.
#![cfg(unix)]

use std::collections::HashMap;
use std::path::Path;
use std::process::{Command, Stdio};

use gates_host::files;

use crate::support::c_project::{TOOLS, Tool, b_c, main_c};
use crate::support::{Dice, Project, Running, finish, number_from_env, wait_until};

/// For each way of building.
const ROUNDS: usize = 25;

/// What the program prints, if the gates pass.
type Verdict = Option<String>;

/// How the gates are started.
#[derive(Clone, Copy, PartialEq)]
enum Check {
    /// `xtask gate`, on the working tree.
    Gate,
    /// `git push`, on a commit of the working tree.
    Push,
}

/// The checks that may follow an action.
const CHECKS: [&[Check]; 4] = [
    &[Check::Gate],
    &[Check::Gate],
    &[Check::Push],
    &[Check::Gate, Check::Push],
];

/// The files that a verdict depends on.
const INPUTS: [&str; 7] = [
    "src/main.c",
    "src/b.c",
    "src/extra.c",
    "first/v.h",
    "second/v.h",
    "local.h",
    "data/refused",
];

/// A project under random actions.
struct Model {
    project: Project,
    dice: Dice,
    param: usize,
    compiler: usize,
    /// What was done, for a failure's message.
    story: Vec<String>,
    /// The verdicts of fresh builds, by `describe_inputs`.
    fresh: HashMap<String, Verdict>,
}

impl Model {
    fn new(tool: Tool, keeps_results: bool, cache: &str, seed: u64) -> Model {
        let project = Project::in_c(tool, keeps_results).env("GATES_PARAM_CACHE", cache);
        project.git("init; add --all; commit -m first; branch other; init --bare ../remote");
        project.run("hook install").passes();

        let story = vec![format!(
            "{tool:?}, results {keeps_results}, {cache}, seed {seed}"
        )];
        Model {
            project,
            dice: Dice(seed),
            param: 0,
            compiler: 0,
            story,
            fresh: HashMap::new(),
        }
    }

    /// A file, and new content for it. The value `broken` does not compile.
    fn random_edit(&mut self) -> (&'static str, String) {
        let value = self
            .dice
            .pick(&["0", "1", "2", "0", "1", "2", "3", "broken"]);
        match self.dice.below(7) {
            0 | 1 => ("src/main.c", main_c(value)),
            2 => ("src/b.c", b_c(value)),
            3 => (
                "src/b.c",
                format!("#include \"../local.h\"\n{}", b_c("LOCAL")),
            ),
            4 => (
                "src/extra.c",
                format!("int extra(void) {{ return {value}; }}\n"),
            ),
            _ => ("second/v.h", format!("#define V {value}\n")),
        }
    }

    /// Does one random thing that a developer might do.
    fn act(&mut self) {
        let (file, text) = self.random_edit();
        let project = &self.project;
        let dice = &mut self.dice;
        let action = match dice.below(16) {
            0..=2 => {
                project.write(file, &text);
                format!("write {file}: {:?}", text.lines().next())
            }
            3 | 4 => {
                project.write_with_old_time(file, &text);
                format!("write {file} with an old time: {:?}", text.lines().next())
            }
            5 => {
                project.write("first/v.h", format!("#define V {}\n", dice.pick(&[4, 5])));
                "add a header that shadows another".to_owned()
            }
            6 => {
                let file = dice.pick(&[
                    "first/v.h",
                    "first/v.h",
                    "src/extra.c",
                    "src/extra.c",
                    "second/v.h",
                    "local.h",
                ]);
                project.remove(file);
                format!("remove {file}")
            }
            7 => {
                project.write("data/refused", dice.pick(&["never", "never", "1", "0 2"]));
                "change the test's data".to_owned()
            }
            8 => {
                project.write("local.h", format!("#define LOCAL {}\n", dice.pick(&[2, 6])));
                "write an ignored header".to_owned()
            }
            9 => {
                let branch = dice.pick(&["main", "other"]);
                project.git(&format!(
                    "add --all; commit --allow-empty -m next; checkout {branch}"
                ));
                format!("switch to {branch}")
            }
            10 => {
                self.param = dice.below(2);
                format!("param {}", self.param)
            }
            11 => {
                self.compiler = dice.below(2);
                project.install_compiler(self.compiler);
                format!("compiler {}", self.compiler)
            }
            12 => {
                project.remove("build");
                "rm -rf build".to_owned()
            }
            13 => {
                project.git("clean -ffdx");
                "git clean".to_owned()
            }
            14 => {
                project
                    .write("src/main.c", main_c("0"))
                    .write("src/b.c", b_c("0"))
                    .write("second/v.h", "#define V 0\n");
                project.remove("src/extra.c");
                "mend everything".to_owned()
            }
            _ => self.kill_a_run(),
        };

        self.story.push(action);
    }

    /// Starts a run, and kills it in the middle of a compile.
    fn kill_a_run(&self) -> String {
        let project = &self.project;

        // No cache holds this source, so the compiler is called.
        project
            .write("src/b.c", b_c(&format!("0 * {}", self.story.len())))
            .write("../hold", "");

        let mut running = Running::start(self.xtask("gate").stdout(Stdio::null()));
        let mut compiles = Vec::new();
        wait_until("a compile or the end", || {
            compiles.extend(project.all_held());
            !compiles.is_empty() || running.child.try_wait().unwrap().is_some()
        });

        running.child.kill().unwrap();
        running.finish();
        project.wait_for_guardians();
        project.remove("../hold").all_held();
        "kill a run".to_owned()
    }

    fn xtask(&self, arguments: &str) -> Command {
        self.with_param(self.project.command(arguments))
    }

    fn git(&self, arguments: &str) -> Command {
        self.with_param(self.project.git_command(arguments))
    }

    fn with_param(&self, mut command: Command) -> Command {
        command.env("GATES_PARAM_N", self.param.to_string());
        command
    }

    fn commit_all(&self) {
        self.project.git("add --all; commit --allow-empty -m next");
    }

    /// The verdict of a build from nothing, which the check must match.
    fn fresh_verdict(&mut self, check: Check) -> Verdict {
        self.make_fresh_copy(check);
        let fresh = self.project.path("../fresh");

        let inputs = self.describe_inputs(&fresh);
        if let Some(known) = self.fresh.get(&inputs) {
            return known.clone();
        }

        let verdict = self.build_fresh_copy(&fresh);
        self.fresh.insert(inputs, verdict.clone());
        verdict
    }

    /// Fills `../fresh` with the files that the check is about.
    fn make_fresh_copy(&self, check: Check) {
        let project = &self.project;
        project.remove("../fresh").remove("../fresh-state");

        match check {
            Check::Push => {
                project.git("clone --quiet . ../fresh");
            }
            Check::Gate => {
                let copy = "mkdir ../fresh && \
                            tar -c --exclude=./build --exclude=./.git . | tar -xm -C ../fresh";
                finish(project.tool("sh").args(["-c", copy])).passes();
            }
        }
    }

    /// All that decides the verdict of a build in `folder`.
    fn describe_inputs(&self, folder: &Path) -> String {
        let mut inputs = format!("{} {}", self.param, self.compiler);
        for name in INPUTS {
            inputs += &format!("{:?}", std::fs::read_to_string(folder.join(name)).ok());
        }

        inputs
    }

    fn build_fresh_copy(&self, fresh: &Path) -> Verdict {
        let home = files::normalize(&self.project.path("../fresh-state"));
        let mut command = self.xtask("-C ../fresh gate -p cache=none");
        let outcome = finish(command.env("GATES_HOME", home));
        assert!(matches!(outcome.code, Some(0 | 1)), "{}", outcome.all());

        if outcome.code != Some(0) {
            return None;
        }

        let program = finish(&mut self.project.tool(fresh.join("build/app")));
        Some(program.stdout.trim().to_owned())
    }

    /// Compares the gates' verdict with that of a fresh build, and returns whether they passed.
    fn check(&mut self, check: Check) -> bool {
        let outcome = match check {
            Check::Gate => {
                self.story.push("GATE".to_owned());
                finish(&mut self.xtask("gate -v"))
            }
            Check::Push => {
                self.story.push("PUSH".to_owned());
                self.commit_all();
                finish(&mut self.git("push --force ../remote HEAD:pushed"))
            }
        };

        let passed = outcome.code == Some(0);
        let expected = self.fresh_verdict(check);
        let story = format!("{}\n{}", self.story.join("\n"), outcome.all());
        assert_eq!(passed, expected.is_some(), "{story}");

        if passed && check == Check::Gate {
            assert_eq!(Some(self.project.printed()), expected, "{story}");
        }
        passed
    }
}

/// Runs the model for each of `TOOLS`, with the compiler cache at the same index in `caches`.
fn walk(caches: [&str; 4], keeps_results: bool) {
    let first_seed = number_from_env("MODEL_SEED", 0) * 8;
    let rounds = number_from_env("MODEL_ROUNDS", ROUNDS);

    let mut verdicts = 0;
    let mut passes = 0;
    for (index, (tool, cache)) in TOOLS.into_iter().zip(caches).enumerate() {
        let seed = first_seed + index * 2 + usize::from(keeps_results);
        let mut model = Model::new(tool, keeps_results, cache, seed as u64);
        for _ in 0..rounds {
            model.act();

            // A commit, a gate and a push in a row are what a remembered pass is for.
            let checks = model.dice.pick(&CHECKS);
            if checks == [Check::Gate, Check::Push] {
                model.commit_all();
            }

            for &check in checks {
                passes += usize::from(model.check(check));
                verdicts += 1;
            }
        }
    }

    assert!(
        passes > verdicts / 5 && passes < verdicts,
        "{passes} of {verdicts} verdicts were passes"
    );

    #[expect(clippy::print_stdout, reason = "the count is a result of a long run")]
    {
        println!("{verdicts} verdicts, {passes} of them passes");
    }
}

#[test]
#[ignore = "needs CMake, Ninja, make, ccache and sccache"]
fn incremental_builds() {
    walk(["ccache", "none", "sccache", "none"], false);
}

#[test]
#[ignore = "needs CMake, Ninja, make, ccache and sccache"]
fn incremental_builds_with_stored_results() {
    walk(["sccache", "ccache", "none", "ccache"], true);
}

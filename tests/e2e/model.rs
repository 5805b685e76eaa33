//! After any sequence of everyday actions, a gate and a push come to what a fresh clone without caches does.
#![cfg(unix)]

use std::collections::HashMap;

use gates_host::files;

use crate::support::c_project::{TOOLS, Tool, b_c, main_c};
use crate::support::{Dice, Project, Running, finish, wait_until};

/// For each way of building.
const ROUNDS: usize = 25;

/// What the program prints, if the gates pass.
type Verdict = Option<String>;

struct Model {
    project: Project,
    dice: Dice,
    param: usize,
    compiler: usize,
    /// What was done, for a failure's message.
    story: Vec<String>,
    /// By the content that it was built from.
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

    fn an_edit(&mut self) -> (&'static str, String) {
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

    fn act(&mut self) {
        let (file, text) = self.an_edit();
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

    fn kill_a_run(&self) -> String {
        let project = &self.project;

        // No cache has this.
        project
            .write("src/b.c", b_c(&format!("0 * {}", self.story.len())))
            .write("../hold", "");
        let mut running = Running::start(
            self.command("xtask gate")
                .stdout(std::process::Stdio::null()),
        );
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

    fn command(&self, line: &str) -> std::process::Command {
        let mut command = match line.strip_prefix("xtask ") {
            Some(arguments) => self.project.command(arguments),
            None => self.project.git_command(line.trim_start_matches("git ")),
        };

        command.env("GATES_PARAM_N", self.param.to_string());
        command
    }

    /// `../fresh` gets a clone of the last commit, or a copy of the working tree without its build.
    fn fresh_verdict(&mut self, of_commit: bool) -> Verdict {
        let project = &self.project;
        project.remove("../fresh").remove("../fresh-state");
        if of_commit {
            project.git("clone --quiet . ../fresh");
        } else {
            let copy = "mkdir ../fresh && tar -c --exclude=./build --exclude=./.git . | tar -xm -C ../fresh";
            finish(project.tool("sh").args(["-c", copy])).passes();
        }

        let fresh = project.path("../fresh");
        let mut content = format!("{} {}", self.param, self.compiler);
        for name in [
            "src/main.c",
            "src/b.c",
            "src/extra.c",
            "first/v.h",
            "second/v.h",
            "local.h",
            "data/refused",
        ] {
            content += &format!("{:?}", std::fs::read_to_string(fresh.join(name)).ok());
        }

        if let Some(known) = self.fresh.get(&content) {
            return known.clone();
        }

        let mut command = self.command("xtask -C ../fresh gate -p cache=none");
        let outcome = finish(command.env(
            "GATES_HOME",
            files::normalize(&project.path("../fresh-state")),
        ));
        assert!(matches!(outcome.code, Some(0 | 1)), "{}", outcome.all());

        let mut verdict = None;
        if outcome.code == Some(0) {
            verdict = Some(
                finish(&mut project.tool(fresh.join("build/app")))
                    .stdout
                    .trim()
                    .to_owned(),
            );
        }

        self.fresh.insert(content, verdict.clone());
        verdict
    }

    /// Returns whether the gates passed.
    fn check(&mut self, by_push: bool) -> bool {
        self.story
            .push(if by_push { "PUSH" } else { "GATE" }.to_owned());
        let outcome = if by_push {
            self.project.git("add --all; commit --allow-empty -m next");
            finish(&mut self.command("git push --force ../remote HEAD:pushed"))
        } else {
            finish(&mut self.command("xtask gate -v"))
        };

        let passed = outcome.code == Some(0);
        let expected = self.fresh_verdict(by_push);
        let story = || format!("{}\n{}", self.story.join("\n"), outcome.all());
        assert_eq!(passed, expected.is_some(), "{}", story());

        if passed && !by_push {
            assert_eq!(Some(self.project.printed()), expected, "{}", story());
        }
        passed
    }
}

fn walk(caches: [&str; 4], keeps_results: bool) {
    let number =
        |name: &str, usual: usize| std::env::var(name).map_or(usual, |text| text.parse().unwrap());

    let mut verdicts = 0;
    let mut passes = 0;
    for (index, (tool, cache)) in TOOLS.into_iter().zip(caches).enumerate() {
        let seed = number("MODEL_SEED", 0) * 8 + index * 2 + usize::from(keeps_results);
        let mut model = Model::new(tool, keeps_results, cache, seed as u64);
        for _ in 0..number("MODEL_ROUNDS", ROUNDS) {
            model.act();

            // A commit, a gate and a push in a row are what a remembered pass is for.
            let checks: &[bool] =
                model
                    .dice
                    .pick(&[&[false][..], &[false], &[true], &[false, true]]);
            if checks.len() == 2 {
                model.project.git("add --all; commit --allow-empty -m next");
            }

            for &by_push in checks {
                passes += usize::from(model.check(by_push));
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

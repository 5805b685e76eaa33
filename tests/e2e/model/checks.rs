//! xtask beside the bare tools: in a fresh clone for a verdict, and in a twin folder for `run`.

use std::fs;
use std::path::PathBuf;

use super::Model;
use super::user_files::{INPUTS, Touch};
use super::ways::Way;
use crate::support::finish;

/// What the program prints, if the gates pass.
pub type Verdict = Option<String>;

#[derive(Clone, Copy, PartialEq)]
pub enum Check {
    /// `xtask gate`, on the working tree.
    Gate,
    /// `git push`, on a commit of the working tree.
    Push,
    /// `xtask run`.
    Run,
}

/// Which files a fresh build gets.
#[derive(Clone, Copy, PartialEq)]
enum Files {
    /// Also the header that git ignores.
    All,
    NotIgnored,
}

/// What the gate `package` did when it last ran.
struct Packed {
    printed: String,
    root: PathBuf,
}

/// What a build has done.
#[derive(Debug, PartialEq)]
enum Built {
    /// What else is compiled beside a broken file depends on timing.
    Failed,
    Done {
        compiled: Vec<String>,
        printed: String,
    },
}

impl Model<'_> {
    pub(super) fn check(&mut self, check: Check) {
        match check {
            Check::Gate => self.check_gate(),
            Check::Push => self.check_push(),
            Check::Run => self.check_run(),
        }
    }

    fn check_gate(&mut self) {
        let mut expected = self.fresh_verdict(Files::All);
        let files = self.user_files();

        self.tell("GATE");
        self.project.remove("../packed");
        let outcome = self.finish(self.xtask("gate -v"));
        let packed = self.packed();
        self.assert_kept(files, Touch::MayClean);

        assert!(matches!(outcome.code, Some(0 | 1)), "there is no verdict");
        let passed = outcome.code == Some(0);

        // A snapshot need not have the ignored header.
        if passed != expected.is_some() && outcome.all().contains("snapshot") {
            expected = self.fresh_verdict(Files::NotIgnored);
        }
        self.assert_verdict(passed, &expected);
        let Some(expected) = expected else { return };

        let artifact = self.project.read("dist/printed");
        assert_eq!(artifact.trim(), expected, "the artifact is stale");

        // After a verdict from a snapshot, the build folder is still the user's.
        if packed.is_some_and(|packed| packed.root == self.project.root) {
            assert_eq!(self.printed(), expected, "the build folder is stale");
        } else {
            self.counts.from_snapshots += 1;
        }
    }

    fn check_push(&mut self) {
        self.commit_all();
        let expected = self.fresh_verdict(Files::NotIgnored);
        let files = self.user_files();

        self.tell("commit, and PUSH");
        self.project.remove("../packed");
        let push = self
            .project
            .git_command("push --force ../remote HEAD:pushed");
        let outcome = self.finish(self.with_settings(push));
        self.assert_kept(files, Touch::Nothing);

        self.assert_verdict(outcome.code == Some(0), &expected);

        // With a remembered pass, nothing has run.
        if let Some(packed) = self.packed() {
            assert_eq!(Some(packed.printed), expected, "the snapshot is stale");
        }
    }

    fn assert_verdict(&mut self, passed: bool, expected: &Verdict) {
        assert_eq!(passed, expected.is_some(), "a fresh clone says otherwise");

        self.is_broken = !passed;
        self.counts.verdicts += 1;
        self.counts.passes += usize::from(passed);
    }

    fn packed(&self) -> Option<Packed> {
        let line = fs::read_to_string(self.project.path("../packed")).ok()?;
        let (printed, root) = line.trim().split_once(':').unwrap();

        Some(Packed {
            printed: printed.to_owned(),
            root: root.into(),
        })
    }

    /// What the program in the build folder prints.
    fn printed(&self) -> String {
        let outcome = finish(self.project.tool("sh").arg("app.sh"));
        outcome.stdout.trim().to_owned()
    }

    /// The verdict of the bare tools on a copy of the files, with nothing built.
    fn fresh_verdict(&mut self, files: Files) -> Verdict {
        let inputs = self.describe_inputs(files);
        if let Some(known) = self.fresh.get(&inputs) {
            return known.clone();
        }

        let mut copy = "tar -c --exclude=./build --exclude=./dist --exclude=./sdk".to_owned();
        if files == Files::NotIgnored {
            copy += " --exclude=./local.h";
        }
        let copy = format!("rm -rf ../fresh && mkdir ../fresh && {copy} . | tar -xm -C ../fresh");
        finish(&mut self.shell(&copy)).passes();

        let build = self.way.by_hand(self.settings.param);
        let gates = format!("cd ../fresh && {{ {build}; }} >&2 && sh check.sh && sh app.sh");
        let outcome = finish(&mut self.shell(&gates));

        let verdict = (outcome.code == Some(0)).then(|| outcome.stdout.trim().to_owned());
        self.fresh.insert(inputs, verdict.clone());
        verdict
    }

    /// All that decides the verdict of a fresh build.
    fn describe_inputs(&self, files: Files) -> String {
        let mut inputs = format!("{:?}", self.settings);

        for name in INPUTS {
            let text = fs::read_to_string(self.project.path(name)).ok();
            if text.is_some() && (files == Files::All || name != "local.h") {
                inputs += &format!("{name} {text:?}");
            }
        }

        if self.way == Way::Tag {
            inputs += &self.project.try_git("describe --tags --abbrev=0").stdout;
        }
        inputs
    }

    pub(super) fn check_run(&mut self) {
        // A cache's hits never reach the compiler, which does the counting.
        let twin = (!self.has_compiler_cache).then(|| self.build_twin());
        let files = self.user_files();

        self.tell("RUN");
        self.project.take_compiled();
        let outcome = self.finish(self.xtask("run build --format json"));
        self.assert_kept(files, Touch::Nothing);
        assert!(matches!(outcome.code, Some(0 | 1)), "nothing has run");

        // The bare tool has no key, and so may compile a file that was only touched.
        let has_skipped = outcome
            .outcomes()
            .iter()
            .any(|gate| gate.ends_with("cached"));
        if let Some(twin) = twin
            && !has_skipped
        {
            assert_eq!(
                self.built(outcome.code),
                twin,
                "the bare tool does otherwise"
            );
            self.counts.twins += 1;
        }
    }

    /// Builds a copy of the checkout by hand. The copy takes the checkout's place meanwhile, since
    /// a build folder holds its own path.
    fn build_twin(&self) -> Built {
        let project = &self.project;
        let aside = project.outside.join("aside");
        fs::rename(&project.root, &aside).unwrap();
        finish(project.tool("cp").arg("-a").arg(&aside).arg(&project.root)).passes();

        project.take_compiled();
        let outcome = finish(&mut self.shell(&self.way.by_hand(self.settings.param)));
        let built = self.built(outcome.code);

        fs::remove_dir_all(&project.root).unwrap();
        fs::rename(&aside, &project.root).unwrap();
        built
    }

    fn built(&self, exit_code: Option<i32>) -> Built {
        if exit_code != Some(0) {
            return Built::Failed;
        }

        Built::Done {
            compiled: self.project.take_compiled(),
            printed: self.printed(),
        }
    }
}

//! What a developer might do between two checks.

use std::process::Stdio;

use super::Model;
use super::user_files::{SAVED, Touch};
use super::ways::Way;
use crate::support::c_project::{b_c, main_c};
use crate::support::{Held, Running, wait_until};

/// The value `broken` does not compile.
const VALUES: [&str; 8] = ["0", "1", "2", "0", "1", "2", "3", "broken"];

const REMOVABLE: [&str; 6] = [
    "first/v.h",
    "first/v.h",
    "src/extra.c",
    "src/extra.c",
    "second/v.h",
    "local.h",
];

impl Model<'_> {
    /// Does one random thing.
    pub(super) fn act(&mut self) {
        if self.is_broken && self.dice.below(3) == 0 {
            self.mend();
        } else if self.way == Way::Tag && self.dice.below(4) == 0 {
            self.move_tag();
        } else {
            match self.dice.below(26) {
                0..=7 => self.edit_source(),
                8..=12 => self.change_other_input(),
                13..=15 => self.change_setting(),
                16 => self.switch_branch(),
                17 => self.remove_build(),
                18 | 19 => self.build_by_hand(),
                20 | 21 => self.save_file(),
                22 => self.edit_in_a_loop(),
                23 => self.kill_a_run(),
                _ => self.save_during_a_run(),
            }
        }

        self.way.pack_sdk(&self.project);
    }

    fn mend(&mut self) {
        self.tell("mend everything");
        self.project
            .write("src/main.c", main_c("0"))
            .write("src/b.c", b_c("0"))
            .write("second/v.h", "#define V 0\n")
            .write("data/refused", "never")
            .remove("src/extra.c");
    }

    fn edit_source(&mut self) {
        let value = self.dice.pick(&VALUES);
        let (file, text) = match self.dice.below(8) {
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
        };

        let first_line = text.lines().next().unwrap();
        if self.dice.below(3) == 0 {
            self.tell(format!("write {file} with an old time: {first_line}"));
            self.project.write_with_old_time(file, &text);
        } else {
            self.write(file, &text);
        }
    }

    fn write(&mut self, file: &str, text: &str) {
        self.tell(format!("write {file}: {}", text.lines().next().unwrap()));
        self.project.write(file, text);
    }

    fn change_other_input(&mut self) {
        let value = self.dice.pick(&[4, 5]);

        match self.dice.below(6) {
            // This header shadows the one in `second`.
            0 => self.write("first/v.h", &format!("#define V {value}\n")),
            // Git ignores this one.
            1 => self.write("local.h", &format!("#define LOCAL {value}\n")),
            2 => {
                let refused = self.dice.pick(&["never", "0", "1", "0 2"]);
                self.write("data/refused", refused);
            }
            3 => {
                let file = self.way.build_file();
                self.tell(format!("add a comment to {file}"));
                self.project
                    .write(file, self.project.read(file) + "# more\n");
            }
            _ => {
                let file = self.dice.pick(&REMOVABLE);
                self.tell(format!("remove {file}"));
                self.project.remove(file);
            }
        }
    }

    fn change_setting(&mut self) {
        let settings = &mut self.settings;
        match self.dice.below(4) {
            0 => settings.param = 1 - settings.param,
            1 => settings.level = 10 - settings.level,
            2 => settings.skips_test = !settings.skips_test,
            _ => {
                settings.compiler = 1 - settings.compiler;
                self.project.install_compiler(settings.compiler);
            }
        }

        self.tell(format!("{:?}", self.settings));
    }

    fn switch_branch(&mut self) {
        let branch = self.dice.pick(&["main", "other"]);
        self.tell(format!("commit, and switch to {branch}"));

        self.commit_all();
        self.project.git(&format!("checkout {branch}"));
    }

    /// There is at most one tag, so `git describe` has no choice to make.
    fn move_tag(&mut self) {
        for old in self.project.git("tag").lines() {
            self.project.git(&format!("tag --delete {old}"));
        }

        let tag = self.dice.pick(&[Some(100), Some(200), None]);
        self.tell(format!("tag {tag:?}"));
        if let Some(tag) = tag {
            self.project.git(&format!("tag {tag}"));
        }
    }

    fn remove_build(&mut self) {
        let command = self.dice.pick(&["rm -rf build", "git clean -ffdx"]);
        self.tell(command);
        self.finish(self.shell(command)).passes();
    }

    fn build_by_hand(&mut self) {
        if self.dice.below(2) == 0 {
            self.edit_source();
            self.way.pack_sdk(&self.project);
        }

        let script = match self.dice.below(3) {
            0 => self.way.by_hand(self.settings.param),
            1 => self.way.by_hand(7),
            _ => self.way.by_hand_with_other_flags(self.settings.param),
        };
        self.tell(format!("by hand: {script}"));

        // The build folder may name the compiler cache, which must not fall back on this machine's.
        if self.has_compiler_cache {
            let mut command = self.xtask("exec -- sh -c");
            command.arg(script);
            self.finish(command);
        } else {
            self.finish(self.shell(&script));
        }
    }

    /// Saves a file that no build reads.
    fn save_file(&mut self) {
        let file = self.dice.pick(&SAVED);
        self.write(file, &format!("note {}", self.story.len()));
    }

    /// Several edits, with only `xtask run` between them.
    fn edit_in_a_loop(&mut self) {
        for _ in 0..2 {
            self.edit_source();
            self.way.pack_sdk(&self.project);
            self.check_run();
        }
    }

    fn kill_a_run(&mut self) {
        let (mut running, _compiles) = self.start_and_hold("../hold");
        if self.dice.below(2) == 0 {
            self.save_file();
        }
        let files = self.user_files();

        self.tell("kill it");
        running.child.kill().unwrap();
        running.finish();
        self.project.wait_for_guardians();
        self.project.remove("../hold").all_held();

        self.assert_kept(files, Touch::MayClean);
    }

    fn save_during_a_run(&mut self) {
        let (mut running, mut compiles) = self.start_and_hold("../pause");
        self.save_file();
        if self.dice.below(3) == 0 {
            let value = self.dice.pick(&VALUES);
            self.write("src/main.c", &main_c(value));
        }
        let files = self.user_files();

        self.tell("let it go on");
        self.project.remove("../pause");
        wait_until("the run ends", || {
            compiles.extend(self.project.all_held());
            compiles.drain(..).for_each(Held::release);
            running.child.try_wait().unwrap().is_some()
        });
        self.last_output = running.finish().all();

        self.assert_kept(files, Touch::MayClean);
    }

    /// Starts a run, and waits until the file `switch` has stopped a compile, or the run has ended.
    fn start_and_hold(&mut self, switch: &str) -> (Running, Vec<Held>) {
        // No cache holds this source, so the compiler is called.
        self.write("src/b.c", &b_c(&format!("0 * {}", self.story.len())));
        self.project.write(switch, "");
        let files = self.user_files();

        let command = self.dice.pick(&["gate", "gate", "run build"]);
        self.tell(format!("start `xtask {command}`, and hold it in a compile"));
        let mut running = Running::start(self.xtask(command).stdout(Stdio::null()));

        let mut compiles = Vec::new();
        wait_until("a compile or the end", || {
            compiles.extend(self.project.all_held());
            !compiles.is_empty() || running.child.try_wait().unwrap().is_some()
        });

        self.assert_kept(files, Touch::MayClean);
        (running, compiles)
    }
}

//! What the cases share: generated sources, and the peers' commands.

use std::process::Command;
use std::time::Duration;

use crate::measure::Work;
use crate::support::{Dice, Project};

/// What the generated functions and their parameters are named after.
const NAMES: [&str; 10] = [
    "tensor", "stream", "shape", "kernel", "index", "buffer", "device", "result", "stride",
    "context",
];

/// A command for a program on `PATH`, with arguments split as a shell would.
pub fn external(project: &Project, line: &str) -> Command {
    let words = shlex::split(line).unwrap();
    let Ok(program) = which::which(&words[0]) else {
        panic!("{} is not on PATH; see docs/development.md", words[0]);
    };

    let mut command = project.tool(program);
    command
        .args(&words[1..])
        .env("PREK_HOME", project.outside.join("prek"))
        .env("PRE_COMMIT_HOME", project.outside.join("pre-commit"));
    command
}

/// A source file of 10 to 89 functions, which is valid as C and as C++.
pub fn source(dice: &mut Dice, number: usize) -> String {
    let count = 10 + dice.below(80);
    let functions: Vec<String> = (0..count).map(|_| function(dice)).collect();
    format!("// File {number}.\n\n{}", functions.join("\n"))
}

fn function(dice: &mut Dice) -> String {
    let first = dice.pick(&NAMES);
    let second = dice.pick(&NAMES);
    let number = dice.below(100_000);
    let factor = dice.below(999);
    let offset = dice.below(99);

    format!(
        "int {first}_{second}_{number}(int {first}, int other) {{
  int total = {first} * {factor};
  if (total > other) {{
    return total - {offset};
  }}
  return total;
}}
"
    )
}

/// Git reads each file again that was changed in the same second as its index.
pub fn wait_for_next_second() {
    std::thread::sleep(Duration::from_millis(1100));
}

/// A committed tree of about 4,500 C++ files under `src`, or a clone of the given repository.
/// Also returns its size, as text for a label.
pub fn tree(work: &Work, config: &str, hooks: &str) -> (Project, String) {
    let project = Project::empty();
    match &work.repo {
        Some(repo) => drop(project.git(&format!("clone --quiet '{repo}' ."))),
        None => {
            let mut dice = Dice(1);
            for n in 0..4500 * work.scale {
                project.write(
                    &format!("src/part{}/unit{}/file{n}.cpp", n / 300, n / 15),
                    source(&mut dice, n),
                );
            }

            project
                .write("settings.json", "{\"a\": [1, 2]}\n")
                .git("init");
        }
    }

    project
        .config(config)
        .write(".pre-commit-config.yaml", hooks)
        .write(".gitignore", "dist/\n")
        // A large tree would set off a repack in the background of the rounds.
        .git("config gc.auto 0; add --all; commit --quiet -m bench");

    wait_for_next_second();
    project.git("status");

    let count = project.git("ls-files").lines().count();
    (project, format!("{count} files"))
}

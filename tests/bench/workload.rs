//! What the cases share: generated sources, and the peers' commands.

use std::process::Command;
use std::time::Duration;

use crate::measure::Work;
use crate::support::{Dice, Project};

pub fn words(project: &Project, line: &str) -> Command {
    let words = shlex::split(line).unwrap();
    let mut command =
        project
            .tool(which::which(&words[0]).unwrap_or_else(|_| {
                panic!("{} is not on PATH; see docs/development.md", words[0])
            }));
    command
        .args(&words[1..])
        .env("PREK_HOME", project.outside.join("prek"))
        .env("PRE_COMMIT_HOME", project.outside.join("pre-commit"));
    command
}

pub fn source(dice: &mut Dice, number: usize) -> String {
    let names = [
        "tensor", "stream", "shape", "kernel", "index", "buffer", "device", "result", "stride",
        "context",
    ];
    let function = |dice: &mut Dice| {
        let a = dice.pick(&names);
        let b = dice.pick(&names);
        let n = dice.below(100_000);
        format!(
            "int {a}_{b}_{n}(int {a}, int other) {{\n  int total = {a} * {};\n  if (total > other) {{\n    return total - {};\n  }}\n  return total;\n}}\n",
            dice.below(999),
            dice.below(99)
        )
    };

    format!(
        "// File {number}.\n\n{}",
        (0..10 + dice.below(80))
            .map(|_| function(dice))
            .collect::<Vec<_>>()
            .join("\n")
    )
}

/// A committed tree of about 4,500 C++ files under `src`, or the given repository.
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

    // Git reads every file again that is as new as its index, by the second.
    std::thread::sleep(Duration::from_millis(1100));
    project.git("status");
    let count = project.git("ls-files").lines().count();
    (project, format!("{count} files"))
}

//! docs/tutorial.md, followed to the letter.

use crate::support::{Project, finish, provided, repository, xtask};

/// Whether the word is a time, a size, a version or a hash.
fn varies(word: &str) -> bool {
    let is_measure = word.starts_with(|c: char| c.is_ascii_digit())
        && (word.contains('.') || word.ends_with("ms"));
    is_measure || (word.len() == 12 && word.chars().all(|c| c.is_ascii_hexdigit()))
}

/// The line without what differs from run to run: its numbers, and the padding around them.
fn without_numbers(line: &str) -> String {
    let words: Vec<&str> = line
        .split_whitespace()
        .map(|word| if varies(word) { "N" } else { word })
        .collect();
    words.join(" ")
}

/// Runs one `$ command`, and looks for the lines after it in its output, in order. `...` stands for
/// more.
fn check(project: &Project, transcript: &str) {
    let (command, shown) = transcript.split_once('\n').unwrap_or((transcript, ""));
    let outcome = finish(
        project
            .tool("sh")
            .args(["-c", &format!("exec 2>&1; {command}")]),
    );
    let must_fail = command.ends_with("# fails");
    assert_eq!(
        outcome.code != Some(0),
        must_fail,
        "{command}:\n{}",
        outcome.stdout
    );

    let mut printed = outcome.stdout.lines().map(without_numbers);
    for line in shown
        .lines()
        .filter(|line| !["", "..."].contains(&line.trim()))
    {
        let expected = without_numbers(line);
        assert!(
            printed.any(|actual| actual == expected),
            "{command} does not print {line:?}:\n{}",
            outcome.stdout
        );
    }
}

#[test]
#[ignore = "needs CMake, Ninja, nvcc, sccache and actionlint"]
fn the_tutorials_commands_print_what_it_shows() {
    let mut project = Project::empty();
    project.root = project.outside.join("saxpy");
    project.write(
        "../user/.gitconfig",
        "[user]\nname = Test\nemail = test@example.com\n",
    );
    std::os::unix::fs::symlink(xtask(), project.outside.join("user/xtask")).unwrap();

    let path = format!(
        "{}:{}",
        project.outside.join("user").display(),
        provided("PATH")
    );
    let project = project
        .env("PATH", path)
        .env("CUDACXX", provided("NVCC_12"))
        .env("CUDA_VISIBLE_DEVICES", "");

    let page = std::fs::read_to_string(repository().join("docs/tutorial.md")).unwrap();
    let parts = Vec::from_iter(page.split("```"));
    for pair in parts.chunks_exact(2) {
        let prose = pair[0];
        let (language, block) = pair[1].split_once('\n').unwrap();
        if language == "console" {
            for transcript in format!("\n{block}").split("\n$ ").skip(1) {
                check(&project, transcript);
            }
        } else if let Some(before) = prose.trim_end().strip_suffix("`:") {
            project.write(before.rsplit('`').next().unwrap(), block);
        }
    }

    assert_eq!(
        project.git("-C ../saxpy.git log --format=%s -1 main"),
        "Add the workflow"
    );

    finish(&mut project.tool("actionlint")).passes();
}

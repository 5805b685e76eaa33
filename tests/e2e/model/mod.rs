//! After any sequence of everyday actions:
//!
//! - a gate and a push agree with a fresh clone, in verdict and outputs;
//! - `xtask run` compiles what the bare tool does;
//! - no file of the user's is lost or older.
#![cfg(unix)]

mod actions;
mod checks;
mod user_files;
mod ways;

use std::collections::HashMap;
use std::process::Command;

use self::checks::{Check, Verdict};
use self::user_files::UserFile;
use self::ways::{WAYS, Way};
use crate::support::{Dice, Outcome, Project, finish, number_from_env};

/// For each way of building.
const ROUNDS: usize = 8;

/// Fewer verdicts may all be passes by chance.
const ENOUGH_FOR_A_RATIO: usize = 50;

/// The checks that may follow an action.
const CHECKS: [&[Check]; 7] = [
    &[Check::Gate],
    &[Check::Gate],
    &[Check::Push],
    &[Check::Gate, Check::Push],
    &[Check::Run],
    &[Check::Run, Check::Gate],
    &[Check::Run, Check::Gate, Check::Push],
];

/// What a verdict depends on beside the files.
#[derive(Clone, Copy, Debug, Default)]
struct Settings {
    param: usize,
    compiler: usize,
    /// The inherited variable `APP_LEVEL`, which the build files read.
    level: usize,
    /// Whether the inherited variable `APP_SKIP` turns the test off.
    skips_test: bool,
}

#[derive(Debug, Default)]
struct Counts {
    verdicts: usize,
    passes: usize,
    /// The passes of `xtask gate` that came from a snapshot.
    from_snapshots: usize,
    /// The runs that were compared with the bare tool.
    twins: usize,
}

/// A project under random actions.
struct Model<'a> {
    project: Project,
    way: Way,
    has_compiler_cache: bool,
    dice: Dice,
    settings: Settings,
    /// The last verdict was a failure.
    is_broken: bool,
    /// What was done, and what the last program printed. A failure shows both.
    story: Vec<String>,
    last_output: String,
    /// The verdicts of fresh builds, by `describe_inputs`.
    fresh: HashMap<String, Verdict>,
    /// The user's files that have gone to the trash, where they must stay.
    trashed: Vec<UserFile>,
    counts: &'a mut Counts,
}

impl Model<'_> {
    fn new(way: Way, keeps_results: bool, seed: usize, counts: &mut Counts) -> Model<'_> {
        let variant = seed + way as usize + usize::from(keeps_results);
        let cache = if way.takes_a_compiler_cache() {
            ["none", "ccache", "none", "sccache"][variant % 4]
        } else {
            "none"
        };

        let project = way.project(keeps_results, cache);
        project.git("init; add --all; commit -m first; branch other; init --bare ../remote");
        project.run("hook install").passes();

        let name = way.name();
        let heading =
            format!("MODEL_TOOL={name} MODEL_SEED={seed}, results {keeps_results}, cache {cache}");
        let dice = (seed * WAYS.len() + way as usize) * 2 + usize::from(keeps_results);

        Model {
            project,
            way,
            has_compiler_cache: cache != "none",
            dice: Dice(dice as u64),
            settings: Settings::default(),
            is_broken: false,
            story: vec![heading],
            last_output: String::new(),
            fresh: HashMap::new(),
            trashed: Vec::new(),
            counts,
        }
    }

    fn play_round(&mut self) {
        self.act();

        // A pass may be for a commit, or for content that is committed afterwards.
        if self.dice.below(4) == 0 {
            self.tell("commit");
            self.commit_all();
        }

        for &check in self.dice.pick(&CHECKS) {
            self.check(check);
        }
    }

    fn tell(&mut self, line: impl Into<String>) {
        self.story.push(line.into());
    }

    fn commit_all(&self) {
        self.project.git("add --all; commit --allow-empty -m next");
    }

    fn with_settings(&self, mut command: Command) -> Command {
        command
            .env("GATES_PARAM_N", self.settings.param.to_string())
            .env("APP_LEVEL", self.settings.level.to_string());

        if self.settings.skips_test {
            command.env("APP_SKIP", "yes");
        }
        command
    }

    fn xtask(&self, arguments: &str) -> Command {
        self.with_settings(self.project.command(arguments))
    }

    /// A shell that runs a script without xtask.
    fn shell(&self, script: &str) -> Command {
        let mut command = self.with_settings(self.project.tool("sh"));
        command.args(["-c", script]);
        command
    }

    /// Runs a command, and keeps its output for a failure's message.
    fn finish(&mut self, mut command: Command) -> Outcome {
        let outcome = finish(&mut command);
        self.last_output = outcome.all();
        outcome
    }
}

impl Drop for Model<'_> {
    #[expect(clippy::print_stdout, reason = "the story explains any failure")]
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!("{}\n\n{}", self.story.join("\n"), self.last_output);
        }
    }
}

/// Every way of building, or the one that `MODEL_TOOL` names.
fn chosen_ways() -> Vec<Way> {
    let Ok(name) = std::env::var("MODEL_TOOL") else {
        return WAYS.to_vec();
    };

    match WAYS.into_iter().find(|way| way.name() == name) {
        Some(way) => vec![way],
        None => panic!("MODEL_TOOL is none of {:?}", WAYS.map(Way::name)),
    }
}

fn walk(keeps_results: bool) {
    let seed = number_from_env("MODEL_SEED", 0);
    let rounds = number_from_env("MODEL_ROUNDS", ROUNDS);

    let mut counts = Counts::default();
    for way in chosen_ways() {
        let mut model = Model::new(way, keeps_results, seed, &mut counts);
        for _ in 0..rounds {
            model.play_round();
        }
    }

    #[expect(clippy::print_stdout, reason = "the count is a result of a long run")]
    {
        println!("{counts:?}");
    }

    if counts.verdicts >= ENOUGH_FOR_A_RATIO {
        assert!(counts.passes > counts.verdicts / 5 && counts.passes < counts.verdicts);
    }
}

#[test]
#[ignore = "needs CMake, Ninja, make, Meson, setuptools, ccache and sccache"]
fn incremental_builds() {
    walk(false);
}

#[test]
#[ignore = "needs CMake, Ninja, make, Meson, setuptools, ccache and sccache"]
fn incremental_builds_with_stored_results() {
    walk(true);
}

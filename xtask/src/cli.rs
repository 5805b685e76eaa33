//! The command line. The doc comments are the help text.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::error::ErrorKind;
use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum};
use gates_config::plan::{Purpose, Request};

use crate::completions::{cells, gates, names, params, with_gates_as_commands};

const AFTER_HELP: &str =
    "`xtask NAME` is short for `xtask run NAME`, where no command has that name.

Exit codes:
  0    passed, or done
  1    a gate or a cleanup step failed
  2    bad usage or config; nothing ran
  3    the host is not ready, or was lost
  130  cancelled with Ctrl-C (128 + the signal)";

const GATE_EXAMPLES: &str = "Examples:
  xtask gate                      the default gates, in order
  xtask gate build                build, and the gates that it needs
  xtask gate package --only       just package
  xtask gate test -- -R gemm      hand arguments to a step that has {{ args }}
  xtask gate -p tag=1.2 -j 4      set a param, and limit the jobs";

const RUN_EXAMPLES: &str = "Examples:
  xtask run build              build, after the gates that it needs
  xtask build                  the same, since no command has that name
  xtask clean build            one after the other
  xtask test -w -- -R gemm     some of the tests, again after each save

This is no check. `xtask gate` says what a fresh clone would.";

const EXEC_EXAMPLES: &str = "Examples:
  xtask exec                                a shell
  xtask exec -- ninja -C build gemm         one target, through the compiler cache
  xtask exec --gate test -- gdb build/a     with that gate's variables, GPUs and container";

const LINT_EXAMPLES: &str = "Examples:
  xtask lint                              every hook of the pre-commit stage
  xtask lint clang-format --files a.cpp   one hook, on one file
  xtask lint --staged                     as a commit would
  xtask lint --update                     move each `rev` to its newest tag";

/// Takes a project through the ordered gates in .config/gates.toml, and always cleans up.
#[derive(Parser)]
#[command(name = "xtask", bin_name = "xtask", version, after_help = AFTER_HELP)]
pub struct Cli {
    #[command(flatten)]
    pub global: Global,
    #[command(subcommand)]
    pub command: Command,
}

impl Cli {
    /// Parses the arguments, and takes `xtask NAME` for `xtask run NAME`.
    pub fn read(mut arguments: Vec<OsString>) -> Result<Cli, clap::Error> {
        let cli = Cli::try_parse_from(&arguments)?;
        let Command::Name(words) = &cli.command else {
            return Ok(cli);
        };

        arguments.insert(arguments.len() - words.len(), "run".into());
        let Ok(mut spelt_out) = Cli::try_parse_from(arguments) else {
            // The name may be a misspelt command, which only the config can tell.
            return Ok(cli);
        };

        if let Command::Run(args) = &mut spelt_out.command {
            args.is_short = true;
        }
        Ok(spelt_out)
    }

    /// The help, or the mistake, that keeps `words` from being the arguments of `run`.
    pub fn objection_to_run(words: &[OsString]) -> clap::Error {
        let start = ["xtask", "run"].map(OsString::from);

        match Cli::try_parse_from(start.iter().chain(words)) {
            Err(objection) => objection,
            Ok(_) => Cli::command().error(
                ErrorKind::ArgumentConflict,
                "the flags before the gate's name conflict with those after it",
            ),
        }
    }

    pub fn for_completions() -> clap::Command {
        let run = RunArgs::augment_args(clap::Command::new("run"));
        with_gates_as_commands(Cli::command(), &run)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// Act as if started in DIR
    #[arg(short = 'C', value_name = "DIR", global = true)]
    pub dir: Option<PathBuf>,
    /// Read FILE in place of .config/gates.toml
    #[arg(long, value_name = "FILE", global = true)]
    pub config: Option<PathBuf>,
    /// When to use colours
    #[arg(long, value_name = "WHEN", global = true, default_value = "auto")]
    pub color: clap::ColorChoice,
    /// Show only warnings and failures
    #[arg(short, long, global = true, conflicts_with = "verbose")]
    pub quiet: bool,
    /// Show all output, and why each gate and step runs or is skipped
    #[arg(short, long, global = true)]
    pub verbose: bool,
}

impl Global {
    pub fn start_dir(&self) -> &Path {
        self.dir.as_deref().unwrap_or(".".as_ref())
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Check the default gates, or the named ones and what they need, as a fresh clone would
    #[command(after_help = GATE_EXAMPLES)]
    Gate(GateArgs),
    /// Do the work of the named gates, as typing their steps would
    #[command(after_help = RUN_EXAMPLES)]
    Run(RunArgs),
    /// Run a command, or a shell, with the tools, the variables and the compiler cache that steps get
    #[command(after_help = EXEC_EXAMPLES)]
    Exec(ExecArgs),
    /// List the gates, the params and the cells
    List,
    /// Show the gates and steps, and why each would run or be skipped
    Plan(PlanArgs),
    /// Run the hooks of .pre-commit-config.yaml, on all files by default
    #[command(after_help = LINT_EXAMPLES)]
    Lint(LintArgs),
    /// Check the config, tools, CUDA, caches and hooks, and name the fix for each problem
    Doctor,
    /// Install missing tools and hook environments
    Setup(SetupArgs),
    /// Show or trim what the state folder holds
    #[command(subcommand)]
    Cache(CacheCommand),
    /// Write a first config that fits this repository; nothing is overwritten
    Init {
        /// Also write a crate and an alias, so that `cargo xtask` builds this version from that repository
        #[arg(long, value_name = "GIT_URL")]
        pin: Option<String>,
    },
    /// Generate CI workflows from the config
    #[command(subcommand)]
    Ci(CiCommand),
    /// Print the config's JSON schema
    Schema,
    /// Print completions for a shell
    #[command(after_help = "Example:\n  source <(xtask completions bash)")]
    Completions { shell: clap_complete::Shell },
    /// Install, remove or run git hooks
    #[command(subcommand)]
    Hook(HookCommand),
    /// Show the last run's output
    Logs {
        /// Only this gate's
        #[arg(add = gates())]
        gate: Option<String>,
        /// An earlier run's: 1 is the last, and 2 the one before it
        #[arg(long, value_name = "N", default_value = "1")]
        run: std::num::NonZeroUsize,
    },
    /// Show the last run's slowest steps and compiles, beside the runs before it
    Timings {
        /// How to print them
        #[arg(long, default_value = "human")]
        format: TimingsFormat,
    },
    /// Finish the cleanup that an earlier run left unfinished
    Cleanup {
        /// For every checkout, deleted ones included
        #[arg(long)]
        all: bool,
        /// Run here what the machine with this name has left, since it is gone for good
        #[arg(long, value_name = "MACHINE")]
        of: Option<String>,
    },
    /// `xtask NAME ...`, with words that `run` does not take.
    #[command(external_subcommand)]
    Name(Vec<OsString>),
}

#[derive(Args)]
pub struct ExecArgs {
    /// With this gate's tools, variables, GPUs and container [default: the tools of the default gates]
    #[arg(long, value_name = "NAME", add = names())]
    pub gate: Option<String>,
    /// In the matrix cell with this value, or this slug [default: the first]
    #[arg(long = "cell", value_name = "KEY=VALUE", add = cells())]
    pub cells: Vec<String>,
    /// Set a param; may be repeated
    #[arg(short, long = "param", value_name = "NAME=VALUE", value_parser = key_value, add = params())]
    pub params: Vec<(String, String)>,
    /// On this entry of [hosts], or with `local` on this machine [default: the gate's host]
    #[arg(long, value_name = "NAME")]
    pub host: Option<String>,
    /// A program and its arguments [default: your shell]
    #[arg(trailing_var_arg = true)]
    pub command: Vec<String>,
}

#[derive(Args)]
pub struct LintArgs {
    /// Only the hooks with these ids or aliases, whatever their stages
    #[arg(value_name = "HOOK")]
    pub hooks: Vec<String>,
    /// Only these files and folders
    #[arg(long, value_name = "PATH", num_args = 1.., conflicts_with_all = ["staged", "since"])]
    pub files: Vec<PathBuf>,
    /// The hooks of this stage, such as manual or pre-push [default: pre-commit]
    #[arg(long, value_name = "NAME")]
    pub stage: Option<hooks::Stage>,
    /// Only the staged files, as the index has them
    #[arg(long, conflicts_with = "since")]
    pub staged: bool,
    /// Only the files changed since the merge base with REF
    #[arg(long, value_name = "REF")]
    pub since: Option<String>,
    /// Run no hook, and move each `rev` to its repository's newest tag
    #[arg(long, conflicts_with_all = ["hooks", "files", "stage", "staged", "since"])]
    pub update: bool,
}

#[derive(Args)]
pub struct SetupArgs {
    /// Only what these gates use [default: all gates]
    #[arg(value_name = "GATE", add = gates())]
    pub gates: Vec<String>,
    /// Only what the matrix cells with this value, or this slug, use; may be repeated
    #[arg(long = "cell", value_name = "KEY=VALUE", add = cells())]
    pub cells: Vec<String>,
    /// Also the cells that `[matrix] local` leaves out
    #[arg(long, conflicts_with = "cells")]
    pub all_cells: bool,
    /// Only the tools that have an `install` command, which `gate` never runs
    #[arg(long)]
    pub install_only: bool,
}

#[derive(Subcommand)]
pub enum CiCommand {
    /// Print, write or check the workflows for GitHub Actions
    Github(GithubArgs),
    /// Print, write or check .gitlab-ci.yml
    Gitlab(FileArgs),
    /// What a generated workflow calls to learn which folders to cache
    #[command(hide = true)]
    State,
}

#[derive(Args)]
pub struct FileArgs {
    /// Write to the repository, and not to standard output
    #[arg(long, conflicts_with = "check")]
    pub write: bool,
    /// Exit 1 with a diff if what is there is out of date
    #[arg(long)]
    pub check: bool,
}

#[derive(Args)]
pub struct GithubArgs {
    /// A workflow in [ci.workflow] [default: with --write or --check, all]
    pub name: Option<String>,
    #[command(flatten)]
    pub files: FileArgs,
    /// What a workflow calls if its own file may not be checked out: exit 1 unless the config gives the same jobs
    #[arg(long, hide = true, value_name = "DIGEST", requires = "name", conflicts_with_all = ["write", "check"])]
    pub check_jobs: Option<String>,
}

#[derive(Subcommand)]
pub enum CacheCommand {
    /// Show what the state folder holds
    Stats,
    /// Remove what has not been used lately, but nothing that a run or a pending cleanup needs
    Prune {
        /// Even what was used recently
        #[arg(long)]
        all: bool,
        /// How long it must have gone unused
        #[arg(long, value_name = "TIME", default_value = "30d", conflicts_with = "all", value_parser = duration)]
        older_than: Duration,
    },
}

#[derive(Subcommand)]
pub enum HookCommand {
    /// Write pre-push, and the hooks that [hooks] or `default_install_hook_types` name; an earlier hook keeps running
    Install,
    /// Remove them, and put back what was there
    Uninstall,
    /// What an installed hook calls
    Run {
        #[arg(value_parser = gates_config::HookKind::ALL.map(gates_config::HookKind::name))]
        name: String,
        /// The arguments that git gives the hook
        arguments: Vec<String>,
        /// The project's folder, even on a branch where it has no config
        #[arg(long, value_name = "DIR")]
        project: Option<PathBuf>,
    },
}

#[derive(Args, Clone, Default)]
pub struct SelectArgs {
    /// The gates to run, with what they need [default: the default gates]
    #[arg(value_name = "GATE", add = gates())]
    pub gates: Vec<String>,
    /// Run just the named gates, without what they need
    #[arg(long)]
    pub only: bool,
    /// Leave a gate out; may be repeated
    #[arg(long, value_name = "GATE", add = gates())]
    pub skip: Vec<String>,
    /// Only the matrix cells with this value, or this slug; may be repeated
    #[arg(long = "cell", value_name = "KEY=VALUE", add = cells())]
    pub cells: Vec<String>,
    /// Also the cells that `[matrix] local` leaves out
    #[arg(long, conflicts_with = "cells")]
    pub all_cells: bool,
    /// Set a param; may be repeated
    #[arg(short, long = "param", value_name = "NAME=VALUE", value_parser = key_value, add = params())]
    pub params: Vec<(String, String)>,
    /// The value of `jobs`, and the most gates that run side by side
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    pub jobs: Option<u16>,
    /// Hooks see only the files changed since the merge base with REF
    #[arg(long, value_name = "REF")]
    pub since: Option<String>,
    /// Check the index; hooks see the staged files
    #[arg(long, conflicts_with_all = ["since", "rev"])]
    pub staged: bool,
    /// Check a commit, in a snapshot, with its own config
    #[arg(long, value_name = "REV")]
    pub rev: Option<String>,
    /// The value of `event` in templates, such as pre-push
    #[arg(long, value_name = "NAME")]
    pub event: Option<String>,
    /// Run all gates on this entry of [hosts], or with `local` on this machine
    #[arg(long, value_name = "NAME")]
    pub host: Option<String>,
    /// Ignore remembered results
    #[arg(long)]
    pub force: bool,
    /// The list `args` in templates
    #[arg(last = true, value_name = "ARGS")]
    pub args: Vec<String>,
}

#[derive(Args, Clone, Default)]
pub struct GateArgs {
    #[command(flatten)]
    pub select: SelectArgs,
    /// After a failure, still run the gates that do not need the failed one
    #[arg(short, long)]
    pub keep_going: bool,
    /// Run again whenever a file changes, until Ctrl-C
    #[arg(short, long, conflicts_with_all = ["rev", "staged", "receive", "send"])]
    pub watch: bool,
    /// Also write the gates' outcomes as JUnit XML
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// Also write a trace of gates, steps and compiles, for Perfetto or chrome://tracing
    #[arg(long, value_name = "FILE")]
    pub trace: Option<PathBuf>,
    /// Also copy the artifacts and the logs into DIR, after a failure too, but no file that holds a secret
    #[arg(long, value_name = "DIR", conflicts_with = "watch")]
    pub collect: Option<PathBuf>,
    /// How to report the run [default: github or gitlab in their jobs, else human]
    #[arg(long)]
    pub format: Option<Format>,
    #[command(flatten)]
    pub handover: HandoverArgs,
    #[arg(skip)]
    pub purpose: Purpose,
}

#[derive(Args)]
pub struct RunArgs {
    /// The tasks and gates to run, in this order, each after what it needs, less gates that only check
    #[arg(value_name = "NAME", required = true, add = names())]
    pub names: Vec<String>,
    /// Run just the named gates, without what they need
    #[arg(long)]
    only: bool,
    /// Leave a gate out; may be repeated
    #[arg(long, value_name = "GATE", add = gates())]
    skip: Vec<String>,
    /// Only the matrix cells with this value, or this slug; may be repeated
    #[arg(long = "cell", value_name = "KEY=VALUE", add = cells())]
    cells: Vec<String>,
    /// Also the cells that `[matrix] local` leaves out
    #[arg(long, conflicts_with = "cells")]
    all_cells: bool,
    /// Set a param; may be repeated
    #[arg(short, long = "param", value_name = "NAME=VALUE", value_parser = key_value, add = params())]
    params: Vec<(String, String)>,
    /// The value of `jobs`, and the most gates that run side by side
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    jobs: Option<u16>,
    /// Hooks see only the files changed since the merge base with REF
    #[arg(long, value_name = "REF")]
    since: Option<String>,
    /// The value of `event` in templates
    #[arg(long, value_name = "NAME")]
    event: Option<String>,
    /// Run all of them on this entry of [hosts], or with `local` on this machine
    #[arg(long, value_name = "NAME")]
    host: Option<String>,
    /// Also run the gates whose keys are unchanged; nothing is cleaned
    #[arg(long)]
    force: bool,
    /// After a failure, still run the gates that do not need the failed one
    #[arg(short, long)]
    keep_going: bool,
    /// Run again whenever a file changes, until Ctrl-C
    #[arg(short, long)]
    watch: bool,
    /// Also write the gates' outcomes as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Also write a trace of gates, steps and compiles, for Perfetto or chrome://tracing
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// How to report the run [default: github or gitlab in their jobs, else human]
    #[arg(long)]
    format: Option<Format>,
    /// The list `args` in templates
    #[arg(last = true, value_name = "ARGS")]
    args: Vec<String>,
    /// The word `run` was left out, so the first name may be a misspelt command.
    #[arg(skip)]
    pub is_short: bool,
}

impl RunArgs {
    pub fn to_gate_args(&self) -> GateArgs {
        let select = SelectArgs {
            gates: self.names.clone(),
            only: self.only,
            skip: self.skip.clone(),
            cells: self.cells.clone(),
            all_cells: self.all_cells,
            params: self.params.clone(),
            jobs: self.jobs,
            since: self.since.clone(),
            event: self.event.clone(),
            host: self.host.clone(),
            force: self.force,
            args: self.args.clone(),
            ..SelectArgs::default()
        };

        GateArgs {
            select,
            keep_going: self.keep_going,
            watch: self.watch,
            junit: self.junit.clone(),
            trace: self.trace.clone(),
            format: self.format,
            purpose: Purpose::Work,
            ..GateArgs::default()
        }
    }
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Between the jobs of a workflow")]
pub struct HandoverArgs {
    /// First unpack the files in DIR, which earlier jobs have sent
    #[arg(long, value_name = "DIR", conflicts_with_all = ["rev", "staged"])]
    pub receive: Option<PathBuf>,
    /// Fail if there are fewer than N of them [default: 1]
    #[arg(long, value_name = "N", requires = "receive")]
    pub expect: Option<usize>,
    /// After a pass, pack the artifacts and captures into FILE
    #[arg(long, value_name = "FILE", conflicts_with_all = ["rev", "staged"])]
    pub send: Option<PathBuf>,
    /// And the gates' outputs
    #[arg(long, requires = "send")]
    pub send_outputs: bool,
}

#[derive(Args)]
pub struct PlanArgs {
    #[command(flatten)]
    pub select: SelectArgs,
    /// How to print the plan
    #[arg(long, default_value = "human")]
    pub format: PlanFormat,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Human,
    /// One event a line
    Json,
    /// Folded groups, annotations and a step summary
    Github,
    /// Folded sections
    Gitlab,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum PlanFormat {
    Human,
    Json,
    /// The cells, for a GitHub Actions job's `strategy.matrix`
    GithubMatrix,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum TimingsFormat {
    Human,
    Json,
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    gates_config::parse_duration(text).ok_or("write it with a unit, such as 12h or 30d")
}

#[derive(Debug, thiserror::Error)]
#[error("write {0}=VALUE")]
struct MissingValue(String);

fn key_value(text: &str) -> Result<(String, String), MissingValue> {
    let Some((key, value)) = text.split_once('=') else {
        return Err(MissingValue(text.to_owned()));
    };
    Ok((key.to_owned(), value.to_owned()))
}

impl SelectArgs {
    pub fn request(&self) -> Request {
        Request {
            gates: self.gates.clone(),
            args: self.args.clone(),
            only: self.only,
            cells: self.cells.clone(),
            all_cells: self.all_cells,
            skip: self.skip.clone(),
            params: self.params.clone(),
            jobs: self.jobs.map(usize::from),
            host: self.host.clone(),
            ..Request::default()
        }
    }
}

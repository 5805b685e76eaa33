//! Trying nvcc through the compiler cache. Some versions of the two fail together, for some
//! architectures.

use std::path::Path;

use gates_config::eval::{Scope, ToolFacts};
use gates_config::{Gate, Spanned};
use gates_exec::step::{Context, Failure};
use gates_host::process::Command;
use gates_host::stamp::Stamp;
use gates_host::store::{Passed, StatCache};
use gates_host::{files, hash};
use tracing::debug;

use crate::variables;

const KERNEL: &[u8] = b"__global__ void trial(int* value) { *value = 1; }\n";

/// What went wrong, if some cell's nvcc compiles a tiny kernel by itself but not through
/// `launcher`. `variables` are the cache's.
pub(crate) fn problem(
    context: &Context,
    launcher: &Path,
    variables: &[(String, String)],
) -> Result<Option<String>, Failure> {
    let trial = Trial {
        context,
        launcher,
        variables,
    };

    for cell in scopes_to_try(context.scope) {
        if let Some(problem) = trial.problem_in(&cell)? {
            return Ok(Some(problem));
        }
    }
    Ok(None)
}

/// Each cell that has tools of its own. If none has, the first cell stands for all.
fn scopes_to_try(scope: &Scope) -> Vec<Scope> {
    let cells = &scope.config.cells;
    let tools_of_cells = &scope.facts().tools_of_cells;
    if tools_of_cells.is_empty() {
        return vec![scope.in_cell(cells.first())];
    }

    scope
        .config
        .all_cells()
        .filter(|cell| tools_of_cells.contains_key(&cell.slug))
        .map(|cell| scope.in_cell(Some(cell)))
        .collect()
}

struct Trial<'a> {
    context: &'a Context<'a>,
    launcher: &'a Path,
    variables: &'a [(String, String)],
}

impl Trial<'_> {
    fn problem_in(&self, cell: &Scope) -> Result<Option<String>, Failure> {
        let gates = cuda_gates_on_host(cell);
        let (Some(first), Some(cuda)) = (gates.first(), cell.found_tools().tools.get("cuda"))
        else {
            debug!("nvcc is not tried through the cache, since no gate runs it on the host");
            return Ok(None);
        };
        let Ok(scope) = cell.inside(first) else {
            debug!("nvcc is not tried through the cache, since its gate's `env` is not known yet");
            return Ok(None);
        };
        let flags = flags_of(&scope, &gates);

        // A pass holds for as long as the two programs stay as they are.
        let mut passes = StatCache::open(&self.context.home.trials());
        let key = self.key(cuda, &flags);
        let stamp = Stamp::of(&files::canonical(self.launcher)?)?;
        if passes.get(key.as_str(), &stamp).is_some() {
            debug!("nvcc has worked through this cache before");
            return Ok(None);
        }

        let source = self.context.temp_file(".cu", KERNEL)?;
        let alone = Command::new(&cuda.program, self.context.scratch.path(), scope.env())
            .args(flags)
            .args(["-x", "cu", "-c"])
            .arg(&source)
            .arg("-o")
            .arg(source.with_extension("o"));

        let (exit, output) = self.context.collect(&self.through_launcher(&alone))?;
        if exit.success() {
            debug!("nvcc works through the cache");
            passes.set(key.as_str(), &stamp, &Passed);
            passes.save();
            return Ok(None);
        }

        let (exit_alone, _) = self.context.collect(&alone)?;
        if !exit_alone.success() {
            debug!("nvcc fails by itself too, so the cache is not to blame");
            return Ok(None);
        }

        match String::from_utf8_lossy(&output).lines().next() {
            Some(first_line) => Ok(Some(first_line.to_owned())),
            None => Ok(Some(exit.to_string())),
        }
    }

    fn key(&self, cuda: &ToolFacts, flags: &[String]) -> String {
        let version = cuda.version.clone().unwrap_or_default();
        let programs = [files::slashed(self.launcher), version];
        hash::of_texts(programs.iter().chain(flags))
    }

    fn through_launcher(&self, compile: &Command) -> Command {
        let mut launched = Command::new(self.launcher, &compile.dir, &compile.env)
            .arg(&compile.program)
            .args(&compile.args);
        variables::apply(self.variables, &mut launched.env);

        // The trial is no part of the build, so ccache neither counts nor keeps it.
        launched.env.remove("CCACHE_STATSLOG");
        launched.env("CCACHE_READONLY", "1")
    }
}

fn cuda_gates_on_host(scope: &Scope) -> Vec<&Spanned<Gate>> {
    let config = &scope.config;
    config
        .gates
        .iter()
        .filter(|gate| gate.container.is_none())
        .filter(|gate| config.tools_of(gate).any(|tool| tool == "cuda"))
        .collect()
}

/// The flags for architectures and the host compiler that CMake would give nvcc in these gates.
fn flags_of(scope: &Scope, gates: &[&Spanned<Gate>]) -> Vec<String> {
    let mut flags = Vec::new();
    if let Some(list) = architectures(scope, gates) {
        flags.extend(list.split(';').filter_map(architecture_flag));
    }

    if let Some(compiler) = scope.env().text("CUDAHOSTCXX") {
        flags.push(format!("-ccbin={compiler}"));
    }
    flags
}

/// The list that a step hands to CMake, or else that of `CUDAARCHS`. For example, `80-real;90`.
fn architectures(scope: &Scope, gates: &[&Spanned<Gate>]) -> Option<String> {
    let mut commands = String::new();
    for step in gates.iter().flat_map(|gate| &gate.steps) {
        commands += &scope.describe(step).command;
        commands.push(' ');
    }

    let assignment = commands
        .split_once("CMAKE_CUDA_ARCHITECTURES")
        .and_then(|(_, rest)| rest.split_once('='));
    let text = match assignment {
        Some((_, rest)) => rest,
        None => scope.env().text("CUDAARCHS")?,
    };

    let list = text.split_whitespace().next()?;
    Some(list.replace('\'', ""))
}

/// The flag that CMake makes of one entry of such a list.
fn architecture_flag(entry: &str) -> Option<String> {
    if ["all", "all-major", "native"].contains(&entry) {
        return Some(format!("-arch={entry}"));
    }
    if !entry.starts_with(|c: char| c.is_ascii_digit()) {
        return None;
    }

    let (number, kind) = entry.split_once('-').unwrap_or((entry, "both"));
    let code = match kind {
        "real" => format!("sm_{number}"),
        "virtual" => format!("compute_{number}"),
        _ => format!("compute_{number},sm_{number}"),
    };
    Some(format!(
        "--generate-code=arch=compute_{number},code=[{code}]"
    ))
}

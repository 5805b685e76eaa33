//! Trying nvcc through the compiler cache. Some versions of the two fail together, for some architectures.

use std::path::Path;

use gates_config::eval::Scope;
use gates_exec::step::{Context, Failure};
use gates_host::process::Command;
use gates_host::stamp::Stamp;
use gates_host::store::{Passed, StatCache};
use gates_host::{files, hash};

/// The list that a step hands to CMake, or else that of CUDAARCHS.
fn architectures(scope: &Scope, commands: &str) -> String {
    let written = commands
        .split_once("CMAKE_CUDA_ARCHITECTURES")
        .and_then(|(_, rest)| rest.split_once('='));
    let list = written
        .map(|(_, rest)| rest)
        .or(scope.env().text("CUDAARCHS"))
        .unwrap_or_default();
    list.split_whitespace()
        .next()
        .unwrap_or_default()
        .replace('\'', "")
}

/// As CMake turns a list such as `80-real;90` into flags.
fn flags(architectures: &str) -> Vec<String> {
    let flag = |entry: &str| {
        let (number, kind) = entry.split_once('-').unwrap_or((entry, ""));
        let code = match kind {
            "real" => format!("sm_{number}"),
            "virtual" => format!("compute_{number}"),
            _ => format!("compute_{number},sm_{number}"),
        };

        if number.starts_with(|c: char| c.is_ascii_digit()) {
            Some(format!(
                "--generate-code=arch=compute_{number},code=[{code}]"
            ))
        } else if ["all", "all-major", "native"].contains(&entry) {
            Some(format!("-arch={entry}"))
        } else {
            None
        }
    };
    architectures.split(';').filter_map(flag).collect()
}

/// What went wrong, if some cell's nvcc compiles a tiny kernel by itself and not through `launcher`.
pub(super) fn problem(
    context: &Context,
    launcher: &Path,
    variables: &[(String, String)],
) -> Result<Option<String>, Failure> {
    let cells = &context.scope.config.cells;
    let of_cells = &context.scope.facts().tools_of_cells;
    if of_cells.is_empty() {
        return problem_in(
            context,
            &context.scope.in_cell(cells.first()),
            launcher,
            variables,
        );
    }

    for cell in cells
        .iter()
        .filter(|cell| of_cells.contains_key(&cell.slug))
    {
        if let Some(problem) = problem_in(
            context,
            &context.scope.in_cell(Some(cell)),
            launcher,
            variables,
        )? {
            return Ok(Some(problem));
        }
    }
    Ok(None)
}

fn problem_in(
    context: &Context,
    cell: &Scope,
    launcher: &Path,
    variables: &[(String, String)],
) -> Result<Option<String>, Failure> {
    let config = &cell.config;
    let on_host = config.gates.iter().filter(|gate| gate.container.is_none());
    let gates: Vec<_> = on_host
        .filter(|gate| config.tools_of(gate).any(|tool| tool == "cuda"))
        .collect();
    let scope = gates.first().and_then(|gate| cell.inside(gate).ok());
    let (Some(scope), Some(cuda)) = (scope, cell.found_tools().tools.get("cuda")) else {
        return Ok(None);
    };

    let steps = gates.iter().flat_map(|gate| &gate.steps);
    let mut flags = flags(&architectures(
        &scope,
        &steps
            .map(|step| scope.describe(step).command + " ")
            .collect::<String>(),
    ));
    flags.extend(
        scope
            .env()
            .text("CUDAHOSTCXX")
            .map(|compiler| format!("-ccbin={compiler}")),
    );

    // A pass holds for as long as the two programs stay as they are.
    let mut cache = StatCache::open(&context.home.trials());
    let name = hash::of_texts(
        [
            files::slashed(launcher),
            cuda.version.clone().unwrap_or_default(),
        ]
        .iter()
        .chain(&flags),
    );
    let stamp = Stamp::of(&files::canonical(launcher)?)?;
    if cache.get(name.as_bytes(), &stamp).is_some() {
        return Ok(None);
    }

    let source = context.temp_file(
        ".cu",
        b"__global__ void trial(int* value) { *value = 1; }\n",
    )?;
    let mut alone = Command::new(&cuda.program, context.scratch.path(), scope.env()).args(flags);
    alone = alone
        .args(["-x", "cu", "-c"])
        .arg(&source)
        .arg("-o")
        .arg(source.with_extension("o"));

    // It is no part of the build, so ccache neither keeps nor counts it.
    let mut launched = Command::new(launcher, &alone.dir, &alone.env)
        .arg(&alone.program)
        .args(&alone.args);
    for (name, value) in variables {
        launched.env.set_or_remove(name, value);
    }

    launched.env.remove("CCACHE_STATSLOG");
    let (exit, said) = context.collect(&launched.env("CCACHE_READONLY", "1"))?;
    if exit.success() {
        cache.set(name.as_bytes(), &stamp, &Passed);
        cache.save();
        return Ok(None);
    }

    let (exit_alone, _) = context.collect(&alone)?;
    if !exit_alone.success() {
        return Ok(None);
    }

    let first_line = String::from_utf8_lossy(&said)
        .lines()
        .next()
        .map(str::to_owned);
    Ok(Some(first_line.unwrap_or_else(|| exit.to_string())))
}

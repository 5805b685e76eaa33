//! The ways in which a gate's commands and variables may tell nvcc its host compiler.

use std::path::Path;

use gates_config::Gate;
use gates_config::eval::Scope;
use gates_config::plan::commands::planned_commands;
use gates_host::compilers::{NVCC, NVCC_VARIABLES};
use gates_host::env::Env;
use gates_host::{files, hash};
use tracing::debug;

/// The flag that turns off nvcc's check of the host compiler, without its dashes.
pub(super) const ALLOW_ANY: &str = "allow-unsupported-compiler";
/// The compiler follows each of these, after `=` or as the next word.
const NAMING_FLAGS: [&str; 4] = [
    "-ccbin",
    "--compiler-bindir",
    "-DCMAKE_CUDA_HOST_COMPILER",
    "-DCUDA_HOST_COMPILER",
];

/// How one command would call nvcc, if it did.
pub(super) struct Call {
    pub env: Env,
    /// What is passed as `-ccbin`.
    pub compiler: Option<String>,
    /// The command's own arguments name the compiler.
    pub is_explicit: bool,
    /// The call turns nvcc's check off.
    pub allows_any: bool,
}

impl Call {
    /// For a command that is nvcc itself.
    fn direct(arguments: &[String], env: &Env) -> Call {
        let compiler = compiler_named_in(arguments);
        Call {
            env: env.clone(),
            is_explicit: compiler.is_some(),
            compiler,
            allows_any: arguments.iter().any(|word| word.contains(ALLOW_ANY)),
        }
    }

    /// For any other command. It may start CMake, which reads two variables that nvcc does not.
    fn through_build_tool(arguments: &[String], env: &Env) -> Call {
        let mut call = Call::direct(arguments, env);

        if let Some(flags) = env.text("CUDAFLAGS") {
            call.allows_any |= flags.contains(ALLOW_ANY);
            if call.compiler.is_none() {
                call.compiler = compiler_named_in(&[flags.to_owned()]);
            }
        }

        if call.compiler.is_none() {
            call.compiler = env.text("CUDAHOSTCXX").map(str::to_owned);
        }
        call
    }

    /// A hash that is equal for calls that nvcc would answer alike. What is unset counts as empty.
    pub fn identity(&self, nvcc: &Path) -> String {
        let nvcc = files::slashed(nvcc);

        let mut texts = Vec::new();
        for name in NVCC_VARIABLES.into_iter().chain(["PATH"]) {
            texts.push(self.env.text(name));
        }
        texts.push(self.compiler.as_deref());
        texts.push(Some(&nvcc));

        hash::of_texts(texts.into_iter().map(Option::unwrap_or_default))
    }
}

/// A call for each command that starts a program, or else one with just the gate's variables.
pub(super) fn calls_of(scope: &Scope, gate: &Gate) -> Vec<Call> {
    let mut calls = Vec::new();
    for command in planned_commands(scope, gate) {
        if command.program.is_none() {
            continue;
        }

        if command.name() == NVCC {
            calls.push(Call::direct(&command.arguments, &command.env));
        } else {
            calls.push(Call::through_build_tool(&command.arguments, &command.env));
        }
    }

    if calls.is_empty() {
        match scope.inside(gate) {
            Ok(inside) => calls.push(Call::through_build_tool(&[], inside.env())),
            Err(_) => debug!("a gate's host compiler is not checked: its `env` is not known yet"),
        }
    }
    calls
}

/// Also looks inside an argument that holds several flags, as `NVCCFLAGS=-O2 -ccbin g++-12` does.
fn compiler_named_in(arguments: &[String]) -> Option<String> {
    for (index, argument) in arguments.iter().enumerate() {
        let split = NAMING_FLAGS
            .iter()
            .find_map(|flag| argument.split_once(flag));
        let Some((before, after)) = split else {
            continue;
        };

        if after.is_empty() {
            return arguments.get(index + 1).cloned();
        }
        if let Some(value) = value_of_flag(before, after) {
            return Some(value.to_owned());
        }
    }
    None
}

/// The value of a flag, from the parts of its argument `before` and `after` the flag's name.
fn value_of_flag<'a>(before: &str, after: &'a str) -> Option<&'a str> {
    // CMake allows a type before the sign, as in `:FILEPATH=`.
    let value = match after.split_once('=') {
        Some((cmake_type, value)) if !cmake_type.contains(' ') => value,
        _ => after,
    };

    // Only where the flag is the whole argument can a space be part of the value.
    let is_whole_argument = before.is_empty() && !after.starts_with(' ');
    if is_whole_argument && !value.is_empty() {
        return Some(value);
    }
    value.split_whitespace().next()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_compiler_is_found_however_a_command_names_it() {
        for (line, compiler) in [
            ("-c k.cu -ccbin '/a b/g++'", Some("/a b/g++")),
            ("'-ccbin=/a b/g++' -DX=1", Some("/a b/g++")),
            ("--compiler-bindir=/opt", Some("/opt")),
            (
                "-S . -DCMAKE_CUDA_HOST_COMPILER:FILEPATH=g++-12",
                Some("g++-12"),
            ),
            ("'NVCCFLAGS=-O2 -ccbin g++-12 -DX=1'", Some("g++-12")),
            ("'-ccbin g++-12 -DX=1'", Some("g++-12")),
            ("-DCMAKE_CUDA_HOST_COMPILER= -S .", None),
            ("-c k.cu -ccbin", None),
        ] {
            assert_eq!(
                super::compiler_named_in(&shlex::split(line).unwrap()).as_deref(),
                compiler,
                "{line}"
            );
        }
    }
}

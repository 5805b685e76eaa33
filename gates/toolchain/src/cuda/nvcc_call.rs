//! The ways in which a project may tell nvcc its host compiler.

use std::path::Path;

use gates_config::Gate;
use gates_config::eval::Scope;
use gates_config::plan::commands::planned_commands;
use gates_host::compilers::NVCC_VARIABLES;
use gates_host::env::Env;
use gates_host::{files, hash};

const ALLOW_ANY: &str = "allow-unsupported-compiler";
/// The compiler follows each of these, after `=` or as the next word.
const NAMING_FLAGS: [&str; 4] = [
    "-ccbin",
    "--compiler-bindir",
    "-DCMAKE_CUDA_HOST_COMPILER",
    "-DCUDA_HOST_COMPILER",
];
const SIGNS_IN_FILES: [&str; 6] = [
    "ccbin",
    "CCBIN",
    "compiler-bindir",
    "CUDA_HOST_COMPILER",
    "CUDAHOSTCXX",
    ALLOW_ANY,
];
const LARGEST_BUILD_FILE: u64 = 256 << 10;

/// How one command would call nvcc, if it did.
pub(super) struct Call {
    pub env: Env,
    /// What is passed as `-ccbin`.
    pub compiler: Option<String>,
    /// The command's own words name the compiler.
    pub is_explicit: bool,
    /// It turns nvcc's check off.
    pub allows_any: bool,
}

impl Call {
    fn new(arguments: &[String], env: &Env, is_nvcc_itself: bool) -> Call {
        // These two are CMake's.
        let variable = |name: &str| if is_nvcc_itself { None } else { env.text(name) };
        let flags = variable("CUDAFLAGS").unwrap_or_default();
        let explicit = compiler_named_in(arguments);
        let by_variable =
            compiler_named_in(&[flags.to_owned()]).or(variable("CUDAHOSTCXX").map(str::to_owned));
        Call {
            env: env.clone(),
            is_explicit: explicit.is_some(),
            compiler: explicit.or(by_variable),
            allows_any: flags.contains(ALLOW_ANY)
                || arguments
                    .iter()
                    .any(|argument| argument.contains(ALLOW_ANY)),
        }
    }

    /// Equal for calls that nvcc would answer alike.
    pub fn identity(&self, nvcc: &Path) -> String {
        let variables = NVCC_VARIABLES
            .iter()
            .chain(&["PATH"])
            .map(|name| self.env.text(name).unwrap_or_default());
        hash::of_texts(variables.chain([
            self.compiler.as_deref().unwrap_or_default(),
            &files::slashed(nvcc),
        ]))
    }
}

/// One for each command that starts a program, or else one for the gate.
pub(super) fn calls_of(scope: &Scope, gate: &Gate) -> Vec<Call> {
    let mut commands = planned_commands(scope, gate);
    commands.retain(|command| command.program.is_some());
    if commands.is_empty() {
        return Vec::from_iter(
            scope
                .inside(gate)
                .ok()
                .map(|inside| Call::new(&[], inside.env(), false)),
        );
    }

    commands
        .iter()
        .map(|command| Call::new(&command.arguments, &command.env, command.name() == "nvcc"))
        .collect()
}

/// Also inside an argument that holds several flags, as `NVCCFLAGS=-O2 -ccbin g++-12` does.
fn compiler_named_in(arguments: &[String]) -> Option<String> {
    for (index, argument) in arguments.iter().enumerate() {
        let Some((before, after)) = NAMING_FLAGS
            .iter()
            .find_map(|flag| argument.split_once(flag))
        else {
            continue;
        };

        if after.is_empty() {
            return arguments.get(index + 1).cloned();
        }

        // CMake allows a type, as in `:FILEPATH=`.
        let value = after
            .split_once('=')
            .filter(|(kind, _)| !kind.contains(' '))
            .map_or(after, |(_, value)| value);
        let is_whole_argument = before.is_empty() && !after.starts_with(' ');
        let value = if is_whole_argument {
            value
        } else {
            value.split_whitespace().next().unwrap_or_default()
        };

        if !value.is_empty() {
            return Some(value.to_owned());
        }
    }
    None
}

/// Any file may be a build script, and what one really passes cannot be told without running it.
pub(super) fn file_naming_a_compiler(checkout: &Path) -> Option<String> {
    let is_source = |entry: &ignore::DirEntry| {
        entry.depth() == 0
            || (entry.file_name() != ".git" && !entry.path().join("CMakeCache.txt").exists())
    };

    let mut walk = ignore::WalkBuilder::new(checkout);
    walk.standard_filters(false)
        .max_depth(Some(5))
        .max_filesize(Some(LARGEST_BUILD_FILE))
        .filter_entry(is_source);
    for entry in walk.build().flatten() {
        let is_prose = entry
            .path()
            .extension()
            .is_some_and(|ending| ending == "md" || ending == "rst");
        if is_prose || !entry.file_type().is_some_and(|kind| kind.is_file()) {
            continue;
        }

        let text = std::fs::read(entry.path()).unwrap_or_default();
        if SIGNS_IN_FILES
            .iter()
            .any(|sign| memchr::memmem::find(&text, sign.as_bytes()).is_some())
        {
            return Some(files::shown(entry.path(), checkout));
        }
    }
    None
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

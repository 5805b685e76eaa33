//! Whether nvcc accepts the host compiler that a gate would give it. nvcc alone is the judge: it is asked to
//! preprocess an empty file, with the gate's variables.

use std::path::Path;

use crate::eval::Scope;
use crate::host::env::Env;
use crate::host::process::{Command, Owner, Stdio};
use crate::host::stamp::Stamp;
use crate::host::{Os, files, hash};
use crate::plan::commands::{PlannedCommand, planned_commands};
use crate::plan::{Job, Plan};
use crate::store::{Home, Passed, StatCache};
use crate::toolchain::missing::HostProblem;
use crate::toolchain::version::PROBE_TIMEOUT;

const USUAL_COMPILER: &str = match Os::HERE {
    Os::Linux => "gcc",
    Os::Windows => "cl",
};
const ALLOW_ANY: &str = "allow-unsupported-compiler";
/// The compiler follows each of these, after `=` or as the next word.
const NAMING_FLAGS: [&str; 4] = ["-ccbin", "--compiler-bindir", "-DCMAKE_CUDA_HOST_COMPILER", "-DCUDA_HOST_COMPILER"];
/// nvcc reads these by itself.
const NVCC_VARIABLES: [&str; 3] = ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN"];
/// Any other failure, such as a missing header, is the build's to report.
const REFUSALS: [&str; 3] = ["unsupported ", "Failed to preprocess host compiler properties", "Cannot find compiler"];

pub enum HostCompilerVerdict {
    Accepted,
    Refused(HostProblem),
    /// nvcc refuses the default, but the project's build files may name another.
    InDoubt(String),
}

/// One way in which a gate may call nvcc.
struct Call {
    env: Env,
    /// What is passed as `-ccbin`.
    compiler: Option<String>,
    /// A step's own words name the compiler.
    is_explicit: bool,
}

struct Judge<'a> {
    checkout: &'a Path,
    owner: &'a Owner,
    accepted: StatCache<Passed>,
}

/// `checkout` is the user's, since a snapshot may not be there yet.
pub fn check_host_compilers(
    plan: &Plan,
    checkout: &Path,
    home: &Home,
    owner: &Owner,
    may_write: bool,
) -> HostCompilerVerdict {
    let mut judge = Judge { checkout, owner, accepted: StatCache::open(&home.trials()) };
    let uses_toolkit = |job: &&Job| {
        let gate = plan.gate(job);
        gate.container.is_none() && plan.config.tools_of(gate).any(|name| name == "cuda")
    };
    let jobs = Vec::from_iter(plan.jobs.iter().filter(|job| job.runs()).filter(uses_toolkit));
    let mut verdict = HostCompilerVerdict::Accepted;
    for jobs in jobs.chunk_by(|one, next| one.label.cell == next.label.cell) {
        let scope = plan.scope.in_cell(jobs[0].cell.as_ref());
        let calls = jobs.iter().flat_map(|job| calls_of(&scope, job)).collect();
        match judge.verdict_on(&scope, calls) {
            HostCompilerVerdict::Accepted => {}
            HostCompilerVerdict::Refused(problem) => return HostCompilerVerdict::Refused(problem),
            in_doubt => verdict = in_doubt,
        }
    }
    if may_write {
        judge.accepted.save();
    }
    verdict
}

/// One for each command that starts a program. `None` stands for one that turns nvcc's check off.
fn calls_of(scope: &Scope, job: &Job) -> Vec<Option<Call>> {
    let gate = scope.config.gate(job.gate);
    let mut commands = planned_commands(scope, gate);
    commands.retain(|command| command.program.is_some());
    if commands.is_empty() {
        return Vec::from_iter(scope.inside(gate).ok().map(|inside| call_of(&[], inside.env(), false)));
    }
    let of_command = |command: &PlannedCommand| call_of(&command.arguments, &command.env, command.name() == "nvcc");
    commands.iter().map(of_command).collect()
}

/// `None` if the call turns nvcc's check off.
fn call_of(arguments: &[String], env: &Env, is_nvcc_itself: bool) -> Option<Call> {
    // These two are CMake's.
    let variable = |name: &str| if is_nvcc_itself { None } else { env.text(name) };
    let flags = variable("CUDAFLAGS").unwrap_or_default();
    if flags.contains(ALLOW_ANY) || arguments.iter().any(|argument| argument.contains(ALLOW_ANY)) {
        return None;
    }
    let explicit = compiler_named_in(arguments);
    let by_variable = compiler_named_in(&[flags.to_owned()]).or(variable("CUDAHOSTCXX").map(str::to_owned));
    Some(Call { env: env.clone(), is_explicit: explicit.is_some(), compiler: explicit.or(by_variable) })
}

/// Also inside an argument that holds several flags, as `NVCCFLAGS=-O2 -ccbin g++-12` does.
fn compiler_named_in(arguments: &[String]) -> Option<String> {
    for (index, argument) in arguments.iter().enumerate() {
        let Some((before, after)) = NAMING_FLAGS.iter().find_map(|flag| argument.split_once(flag)) else { continue };
        // CMake allows a type, as in `:FILEPATH=`.
        let value = after.split_once('=').filter(|(kind, _)| !kind.contains(' ')).map_or(after, |(_, value)| value);
        let value = match (before.is_empty() && !after.starts_with(' '), value.trim()) {
            (_, "") => arguments.get(index + 1)?,
            (true, whole) => whole,
            (false, words) => words.split_whitespace().next()?,
        };
        return Some(value.to_owned());
    }
    None
}

impl Judge<'_> {
    /// A cell is refused only if no call of it would work. Most of its commands never call nvcc at all.
    fn verdict_on(&mut self, scope: &Scope, calls: Vec<Option<Call>>) -> HostCompilerVerdict {
        let (Some(cuda), Some(mut calls)) =
            (scope.found_tools().tools.get("cuda"), calls.into_iter().collect::<Option<Vec<_>>>())
        else {
            return HostCompilerVerdict::Accepted;
        };
        if calls.iter().any(|call| call.is_explicit) {
            calls.retain(|call| call.is_explicit);
        }
        calls.dedup_by_key(|call| call.identity(&cuda.program));
        let mut first_refused = None;
        for call in &calls {
            let Some(reason) = self.refusal(&cuda.program, call) else { return HostCompilerVerdict::Accepted };
            first_refused.get_or_insert((call, reason));
        }
        let Some((call, reason)) = first_refused else { return HostCompilerVerdict::Accepted };
        let version = cuda.version.as_deref().unwrap_or_default();
        let compiler = call.compiler.as_deref().map(|name| format!(" {name}")).unwrap_or_default();
        let cause = format!("nvcc {version} refuses the host compiler{compiler}: {reason}");
        match build_file_naming_a_compiler(self.checkout) {
            Some(file) if !call.is_explicit => {
                HostCompilerVerdict::InDoubt(format!("{cause}; going on, since {file} may name another"))
            }
            _ => HostCompilerVerdict::Refused(HostProblem { cause, fix: self.fix(&cuda.program, call) }),
        }
    }

    /// In nvcc's own words. An acceptance is remembered until the compiler changes.
    fn refusal(&mut self, nvcc: &Path, call: &Call) -> Option<String> {
        let named = call.compiler.as_deref().unwrap_or(USUAL_COMPILER);
        let compiler = call.env.which(named, self.checkout);
        // A step may make a compiler that has a path, and CMake's Visual Studio generators find cl by themselves.
        let may_come_later =
            Os::HERE == Os::Windows || self.checkout.join(named).starts_with(self.checkout) && named.contains('/');
        if compiler.is_none() && may_come_later {
            return None;
        }
        let stamp = Stamp::of(&files::canonical(compiler.as_deref().unwrap_or(nvcc)).ok()?).ok()?;
        let name = call.identity(nvcc);
        if self.accepted.get(name.as_bytes(), &stamp).is_some() {
            return None;
        }
        let empty = tempfile::Builder::new().suffix(".cu").tempfile().ok()?.into_temp_path();
        let mut command = Command::find(nvcc, self.checkout, &call.env).ok()?.arg("-E").arg(&empty);
        if let Some(compiler) = &call.compiler {
            command = command.args(["-ccbin", compiler]);
        }
        let output = command.run(&self.owner.with_timeout(PROBE_TIMEOUT), Stdio::ANSWER).ok()?;
        if output.exit.success() {
            self.accepted.set(name.as_bytes(), &stamp, &Passed);
            return None;
        }
        reason_in(&String::from_utf8_lossy(&output.stderr))
    }

    fn fix(&mut self, nvcc: &Path, refused: &Call) -> String {
        if Os::HERE == Os::Windows {
            return "install an MSVC toolset that it supports; with `msvc` in [tools], that one is then chosen"
                .to_owned();
        }
        for compiler in (5..=30).rev().filter_map(|major| refused.env.which(format!("g++-{major}"), self.checkout)) {
            let compiler = files::slashed(&compiler);
            let call = Call { env: refused.env.clone(), compiler: Some(compiler.clone()), is_explicit: true };
            if self.refusal(nvcc, &call).is_none() {
                return format!("set CUDAHOSTCXX={compiler} for CMake, or give nvcc -ccbin {compiler}");
            }
        }
        "install a g++ that it supports; then set CUDAHOSTCXX to it for CMake, or give nvcc -ccbin".to_owned()
    }
}

impl Call {
    fn identity(&self, nvcc: &Path) -> String {
        let variables = NVCC_VARIABLES.iter().chain(&["PATH"]).map(|name| self.env.text(name).unwrap_or_default());
        hash::of_texts(variables.chain([self.compiler.as_deref().unwrap_or_default(), &files::slashed(nvcc)]))
    }
}

fn reason_in(said: &str) -> Option<String> {
    let line = said.lines().find(|line| REFUSALS.iter().any(|refusal| line.contains(refusal)))?;
    match line.split_once("-- ") {
        Some((_, message)) => message.split(" The nvcc flag").next().map(str::to_owned),
        // The lines before it say why.
        None => Some(said.lines().take(3).collect::<Vec<_>>().join("; ")),
    }
}

/// What such a file really passes cannot be told without running it.
fn build_file_naming_a_compiler(checkout: &Path) -> Option<String> {
    const NAMES: [&str; 7] = ["makefile", "cmakelists.txt", ".cmake", "presets.json", ".mk", "meson.build", ".sh"];
    const PYTHON_NAMES: [&str; 2] = ["setup.py", "pyproject.toml"];
    const SIGNS: [&str; 6] = ["ccbin", "CCBIN", "compiler-bindir", "CUDA_HOST_COMPILER", "CUDAHOSTCXX", ALLOW_ANY];
    let is_source_folder =
        |entry: &ignore::DirEntry| entry.depth() == 0 || !entry.path().join("CMakeCache.txt").exists();
    for entry in ignore::WalkBuilder::new(checkout)
        .git_ignore(false)
        .max_depth(Some(5))
        .filter_entry(is_source_folder)
        .build()
        .flatten()
    {
        let name = entry.file_name().to_string_lossy().to_lowercase();
        if NAMES.iter().chain(&PYTHON_NAMES).any(|ending| name.ends_with(ending)) && entry.path().is_file() {
            let text = std::fs::read(entry.path()).unwrap_or_default();
            if SIGNS.iter().any(|sign| memchr::memmem::find(&text, sign.as_bytes()).is_some()) {
                return Some(files::shown(entry.path(), checkout));
            }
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
            ("-S . -DCMAKE_CUDA_HOST_COMPILER:FILEPATH=g++-12", Some("g++-12")),
            ("'NVCCFLAGS=-O2 -ccbin g++-12 -DX=1'", Some("g++-12")),
            ("'-ccbin g++-12 -DX=1'", Some("g++-12")),
            ("-c k.cu -ccbin", None),
            ("-c k.cu", None),
        ] {
            assert_eq!(super::compiler_named_in(&shlex::split(line).unwrap()).as_deref(), compiler, "{line}");
        }
    }
}

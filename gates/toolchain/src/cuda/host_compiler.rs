//! Whether nvcc accepts the host compiler that a gate would give it. nvcc alone is the judge: it is asked to
//! preprocess an empty file, with the gate's variables.

use std::collections::BTreeMap;
use std::path::Path;

use super::nvcc_call::{Call, calls_of, file_naming_a_compiler};
use crate::missing::HostProblem;
use crate::version::PROBE_TIMEOUT;
use gates_config::eval::ToolFacts;
use gates_config::plan::Plan;
use gates_host::process::{Command, Owner, Stdio};
use gates_host::stamp::Stamp;
use gates_host::store::{Home, Passed, StatCache};
use gates_host::{Os, files};

const USUAL_COMPILER: &str = match Os::HERE {
    Os::Linux => "gcc",
    Os::Windows => "cl",
};
/// Any other failure, such as a missing header, is the build's to report.
const REFUSALS: [&str; 3] = [
    "unsupported ",
    "Failed to preprocess host compiler properties",
    "Cannot find compiler",
];

pub enum HostCompilerVerdict {
    Accepted,
    Refused(HostProblem),
    /// nvcc refuses the default, but the project's build files may name another.
    InDoubt(String),
}

enum Answer {
    Accepted,
    /// In nvcc's own words.
    Refused(String),
    Unknown,
}

struct HostCompilerCheck<'a> {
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
    let mut by_nvcc = BTreeMap::new();
    for job in plan.jobs.iter().filter(|job| job.runs()) {
        let gate = plan.gate(job);
        let scope = plan.scope.in_cell(job.cell.as_ref());
        let uses_toolkit =
            gate.container.is_none() && plan.config.tools_of(gate).any(|name| name == "cuda");
        if uses_toolkit && let Some(cuda) = scope.found_tools().tools.get("cuda") {
            let (_, calls) = by_nvcc
                .entry(cuda.program.clone())
                .or_insert_with(|| (cuda.clone(), Vec::new()));
            calls.extend(calls_of(&scope, gate));
        }
    }

    let mut verdict = HostCompilerVerdict::Accepted;
    for (cuda, calls) in by_nvcc.into_values() {
        let mut check = HostCompilerCheck {
            checkout,
            owner,
            accepted: StatCache::open(&home.trials()),
        };
        match check.verdict_on(&cuda, calls) {
            HostCompilerVerdict::Accepted if may_write => check.accepted.save(),
            HostCompilerVerdict::Accepted => {}
            HostCompilerVerdict::Refused(problem) => return HostCompilerVerdict::Refused(problem),
            in_doubt => verdict = in_doubt,
        }
    }
    verdict
}

impl HostCompilerCheck<'_> {
    /// A toolkit is refused only if no call of it would work. Most commands never call nvcc at all.
    fn verdict_on(&mut self, cuda: &ToolFacts, mut calls: Vec<Call>) -> HostCompilerVerdict {
        if calls.iter().any(|call| call.allows_any) {
            return HostCompilerVerdict::Accepted;
        }
        if calls.iter().any(|call| call.is_explicit) {
            calls.retain(|call| call.is_explicit);
        }

        calls.dedup_by_key(|call| call.identity(&cuda.program));
        let mut first_refused = None;
        for call in &calls {
            let Answer::Refused(reason) = self.ask(&cuda.program, call) else {
                return HostCompilerVerdict::Accepted;
            };
            first_refused.get_or_insert((call, reason));
        }

        let Some((call, reason)) = first_refused else {
            return HostCompilerVerdict::Accepted;
        };

        let version = cuda.version.as_deref().unwrap_or_default();
        let compiler = call
            .compiler
            .as_deref()
            .map(|name| format!(" {name}"))
            .unwrap_or_default();
        let cause = format!("nvcc {version} refuses the host compiler{compiler}: {reason}");
        if !call.is_explicit
            && let Some(file) = file_naming_a_compiler(self.checkout)
        {
            return HostCompilerVerdict::InDoubt(format!(
                "{cause}; going on, since {file} may name another"
            ));
        }

        HostCompilerVerdict::Refused(HostProblem {
            cause,
            fix: self.fix(&cuda.program, call),
        })
    }

    /// An acceptance is remembered until the compiler changes.
    fn ask(&mut self, nvcc: &Path, call: &Call) -> Answer {
        let compiler = call.env.which(
            call.compiler.as_deref().unwrap_or(USUAL_COMPILER),
            self.checkout,
        );

        // A step may make or capture the one that it names, and CMake's Visual Studio generators find cl by themselves.
        if compiler.is_none() && (call.is_explicit || Os::HERE == Os::Windows) {
            return Answer::Unknown;
        }

        let stamp =
            files::canonical(compiler.as_deref().unwrap_or(nvcc)).and_then(|real| Stamp::of(&real));
        let (Ok(stamp), name) = (stamp, call.identity(nvcc)) else {
            return Answer::Unknown;
        };
        if self.accepted.get(name.as_bytes(), &stamp).is_some() {
            return Answer::Accepted;
        }

        let answer = self
            .preprocess_nothing(nvcc, call)
            .unwrap_or(Answer::Unknown);
        if let Answer::Accepted = answer {
            self.accepted.set(name.as_bytes(), &stamp, &Passed);
        }
        answer
    }

    fn preprocess_nothing(&self, nvcc: &Path, call: &Call) -> std::io::Result<Answer> {
        let empty = tempfile::Builder::new()
            .suffix(".cu")
            .tempfile()?
            .into_temp_path();
        let mut command = Command::find(nvcc, self.checkout, &call.env)?
            .arg("-E")
            .arg(&empty);
        if let Some(compiler) = &call.compiler {
            command = command.args(["-ccbin", compiler]);
        }

        let output = command.run(&self.owner.with_timeout(PROBE_TIMEOUT), Stdio::ANSWER)?;
        if output.exit.success() {
            return Ok(Answer::Accepted);
        }

        Ok(reason_in(&String::from_utf8_lossy(&output.stderr))
            .map_or(Answer::Unknown, Answer::Refused))
    }

    fn fix(&mut self, nvcc: &Path, refused: &Call) -> String {
        if Os::HERE == Os::Windows {
            return "install an MSVC toolset that it supports; with `msvc` in [tools], that one is then chosen"
                .to_owned();
        }

        for compiler in (5..=30)
            .rev()
            .filter_map(|major| refused.env.which(format!("g++-{major}"), self.checkout))
        {
            let compiler = files::slashed(&compiler);
            let call = Call {
                env: refused.env.clone(),
                compiler: Some(compiler.clone()),
                ..*refused
            };
            if let Answer::Accepted = self.ask(nvcc, &call) {
                return format!(
                    "set CUDAHOSTCXX={compiler} for CMake, or NVCC_PREPEND_FLAGS=-ccbin={compiler} for any build"
                );
            }
        }

        "install a g++ that it supports, and name it in CUDAHOSTCXX; NVCC_APPEND_FLAGS=-allow-unsupported-compiler goes on without".to_owned()
    }
}

fn reason_in(said: &str) -> Option<String> {
    let line = said
        .lines()
        .find(|line| REFUSALS.iter().any(|refusal| line.contains(refusal)))?;
    match line.split_once("-- ") {
        Some((_, message)) => message.split(" The nvcc flag").next().map(str::to_owned),
        // The lines before it say why.
        None => Some(said.lines().take(3).collect::<Vec<_>>().join("; ")),
    }
}

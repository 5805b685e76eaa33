//! Whether nvcc accepts the host compiler that a gate would give it. nvcc alone is the judge: it is
//! asked to preprocess an empty file, with the gate's variables.

use std::collections::BTreeMap;
use std::io;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use gates_config::eval::ToolFacts;
use gates_config::plan::Plan;
use gates_host::process::{Command, Owner, Stdio};
use gates_host::stamp::Stamp;
use gates_host::store::{Home, Passed, StatCache};
use gates_host::{Os, files};
use tracing::debug;

use super::build_files::file_naming_a_compiler;
use super::nvcc_call::{Call, calls_of};
use crate::missing::HostProblem;
use crate::version::PROBE_TIMEOUT;

/// The host compiler that nvcc takes when none is named.
const NVCC_DEFAULT: &str = match Os::HERE {
    Os::Linux => "gcc",
    Os::Windows => "cl",
};
/// The versions of `g++-N` that are tried for a suggestion.
const GCC_VERSIONS: RangeInclusive<u32> = 5..=30;
/// nvcc's words for a refusal. The build reports any other failure, such as a missing header.
const REFUSALS: [&str; 3] = [
    "unsupported ",
    "Failed to preprocess host compiler properties",
    "Cannot find compiler",
];

/// What [`check_host_compilers`] found out.
pub enum HostCompilerVerdict {
    /// For each toolkit, at least one call is accepted or could not be checked.
    Accepted,
    Refused(HostProblem),
    /// nvcc refuses the default, but the project's build files may name another compiler. The text
    /// is a note for the user.
    Uncertain(String),
}

/// nvcc's answer to one call.
enum Answer {
    Accepted,
    /// In nvcc's own words.
    Refused(String),
    Unknown,
}

/// A toolkit, and the ways in which the plan's commands would call its nvcc.
struct ToolkitUse {
    cuda: ToolFacts,
    calls: Vec<Call>,
}

/// Checks each toolkit that the plan uses on this host.
///
/// `checkout` is the user's, since a snapshot may not exist yet. With `may_write`, an acceptance is
/// remembered in `home`.
pub fn check_host_compilers(
    plan: &Plan,
    checkout: &Path,
    home: &Home,
    owner: &Owner,
    may_write: bool,
) -> HostCompilerVerdict {
    let mut verdict = HostCompilerVerdict::Accepted;
    for ToolkitUse { cuda, calls } in toolkit_uses(plan).into_values() {
        let mut check = HostCompilerCheck {
            cuda: &cuda,
            checkout,
            owner,
            accepted: StatCache::open(&home.trials()),
        };

        match check.verdict_on(calls) {
            HostCompilerVerdict::Accepted if may_write => check.accepted.save(),
            HostCompilerVerdict::Accepted => {}
            in_doubt @ HostCompilerVerdict::Uncertain(_) => verdict = in_doubt,
            refused @ HostCompilerVerdict::Refused(_) => return refused,
        }
    }
    verdict
}

/// By the path of each toolkit's nvcc.
fn toolkit_uses(plan: &Plan) -> BTreeMap<PathBuf, ToolkitUse> {
    let mut uses = BTreeMap::new();
    for job in plan.running_jobs() {
        let gate = plan.gate(job);
        if gate.container.is_some() || !plan.config.tools_of(gate).any(|name| name == "cuda") {
            continue;
        }

        let scope = plan.scope.in_cell(job.cell.as_ref());
        let Some(cuda) = scope.found_tools().tools.get("cuda") else {
            continue;
        };

        let entry = uses.entry(cuda.program.clone());
        let toolkit_use = entry.or_insert_with(|| ToolkitUse {
            cuda: cuda.clone(),
            calls: Vec::new(),
        });
        toolkit_use.calls.extend(calls_of(&scope, gate));
    }
    uses
}

/// The check of one toolkit.
struct HostCompilerCheck<'a> {
    cuda: &'a ToolFacts,
    checkout: &'a Path,
    owner: &'a Owner,
    accepted: StatCache<Passed>,
}

impl HostCompilerCheck<'_> {
    /// A toolkit is refused only if no call would work, since most commands never call nvcc.
    fn verdict_on(&mut self, mut calls: Vec<Call>) -> HostCompilerVerdict {
        if calls.iter().any(|call| call.allows_any) {
            debug!("the host compiler is not checked, since a command allows any");
            return HostCompilerVerdict::Accepted;
        }

        if calls.iter().any(|call| call.is_explicit) {
            calls.retain(|call| call.is_explicit);
        }
        calls.dedup_by_key(|call| call.identity(&self.cuda.program));

        let mut first_refused = None;
        for call in &calls {
            let Answer::Refused(reason) = self.ask(call) else {
                return HostCompilerVerdict::Accepted;
            };
            first_refused.get_or_insert((call, reason));
        }

        match first_refused {
            Some((call, reason)) => self.verdict_on_refusal(call, &reason),
            None => HostCompilerVerdict::Accepted,
        }
    }

    fn verdict_on_refusal(&mut self, call: &Call, reason: &str) -> HostCompilerVerdict {
        let version = self.cuda.version.as_deref().unwrap_or_default();
        let cause = match &call.compiler {
            Some(name) => format!("nvcc {version} refuses the host compiler {name}: {reason}"),
            None => format!("nvcc {version} refuses the host compiler: {reason}"),
        };

        if !call.is_explicit
            && let Some(file) = file_naming_a_compiler(self.checkout)
        {
            let file = files::shown(&file, self.checkout);
            let note = format!("{cause}; going on, since {file} may name another");
            return HostCompilerVerdict::Uncertain(note);
        }

        let fix = self.fix(call);
        HostCompilerVerdict::Refused(HostProblem { cause, fix })
    }

    fn ask(&mut self, call: &Call) -> Answer {
        self.try_to_ask(call).unwrap_or_else(|error| {
            debug!("the host compiler is not checked: {error}");
            Answer::Unknown
        })
    }

    /// An acceptance is remembered until the compiler changes.
    fn try_to_ask(&mut self, call: &Call) -> io::Result<Answer> {
        let nvcc = &self.cuda.program;
        let name = call.compiler.as_deref().unwrap_or(NVCC_DEFAULT);
        let compiler = call.env.which(name, self.checkout);

        // A step may still make or capture the compiler that it names, and CMake's Visual Studio
        // generators find cl by themselves.
        if compiler.is_none() && (call.is_explicit || Os::HERE == Os::Windows) {
            debug!("the host compiler is not checked, since it is not on PATH yet");
            return Ok(Answer::Unknown);
        }

        let stamped = files::canonical(compiler.as_deref().unwrap_or(nvcc))?;
        let stamp = Stamp::of(&stamped)?;
        let identity = call.identity(nvcc);
        if self.accepted.get(identity.as_str(), &stamp).is_some() {
            debug!("nvcc has accepted {} before", stamped.display());
            return Ok(Answer::Accepted);
        }

        let answer = self.preprocess_empty_file(call)?;
        match &answer {
            Answer::Accepted => {
                debug!("nvcc accepts {}", stamped.display());
                self.accepted.set(identity.as_str(), &stamp, &Passed);
            }
            Answer::Refused(reason) => debug!("nvcc refuses a host compiler: {reason}"),
            Answer::Unknown => debug!("nvcc fails, but does not blame the host compiler"),
        }
        Ok(answer)
    }

    fn preprocess_empty_file(&self, call: &Call) -> io::Result<Answer> {
        let empty = tempfile::Builder::new().suffix(".cu").tempfile()?;
        let empty = empty.into_temp_path();

        let nvcc = Command::find(&self.cuda.program, self.checkout, &call.env)?;
        let mut command = nvcc.arg("-E").arg(&empty);
        if let Some(compiler) = &call.compiler {
            command = command.args(["-ccbin", compiler]);
        }

        let output = command.run(&self.owner.with_timeout(PROBE_TIMEOUT), Stdio::ANSWER)?;
        if output.exit.success() {
            return Ok(Answer::Accepted);
        }

        match refusal_in(&String::from_utf8_lossy(&output.stderr)) {
            Some(reason) => Ok(Answer::Refused(reason)),
            None => Ok(Answer::Unknown),
        }
    }

    fn fix(&mut self, refused: &Call) -> String {
        if Os::HERE == Os::Windows {
            return "install an MSVC toolset that it supports; with `msvc` in [tools], that one is \
                    then chosen"
                .to_owned();
        }

        match self.newest_accepted_gcc(refused) {
            Some(compiler) => format!(
                "set CUDAHOSTCXX={compiler} for CMake, or NVCC_PREPEND_FLAGS=-ccbin={compiler} \
                 for any build"
            ),
            None => "install a g++ that it supports, and name it in CUDAHOSTCXX; \
                     NVCC_APPEND_FLAGS=-allow-unsupported-compiler goes on without"
                .to_owned(),
        }
    }

    /// The path of a `g++-N` with which the refused call would work.
    fn newest_accepted_gcc(&mut self, refused: &Call) -> Option<String> {
        for major in GCC_VERSIONS.rev() {
            let Some(compiler) = refused.env.which(format!("g++-{major}"), self.checkout) else {
                continue;
            };

            let call = Call {
                env: refused.env.clone(),
                compiler: Some(files::slashed(&compiler)),
                ..*refused
            };
            if let Answer::Accepted = self.ask(&call) {
                return call.compiler;
            }
        }
        None
    }
}

/// nvcc's reason, if its output says that it refuses the host compiler.
fn refusal_in(output: &str) -> Option<String> {
    let line = output
        .lines()
        .find(|line| REFUSALS.iter().any(|refusal| line.contains(refusal)))?;

    // Unless the line is an `#error -- ...` of the toolkit's header, the first lines say why.
    let Some((_, message)) = line.split_once("-- ") else {
        let first_lines: Vec<&str> = output.lines().take(3).collect();
        return Some(first_lines.join("; "));
    };
    message.split(" The nvcc flag").next().map(str::to_owned)
}

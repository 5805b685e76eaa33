//! Starting xtask at the other end of a pipe, where there may be only `sh`.

use std::fs::File;
use std::io::{self, BufRead, Read, Write};
use std::sync::OnceLock;
use std::time::Duration;

use gates_config::syntax::quote;
use gates_host::cancel::CancelToken;
use gates_host::env::Env;
use gates_host::files::At;
use gates_host::meter::Meter;
use gates_host::process::this_program;
use gates_host::store::{Home, InUse};
use gates_host::{Os, hash};
use tracing::debug;

use crate::channel::READ_BUFFER_BYTES;

/// Starts each line of ours. A login's scripts may print others.
const MARK: &str = "xtask-link ";
/// The second number counts the changes to the messages between two releases.
const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "/1");

const SCRIPT: &str = include_str!("launch.sh");
const DEFAULT_SILENCE: Duration = Duration::from_secs(20);
/// A few heartbeats.
const SHORTEST_SILENCE: Duration = Duration::from_secs(3);

#[derive(Debug, thiserror::Error)]
pub(crate) enum LaunchError {
    #[error("it has ended before xtask started")]
    Ended,
    #[error("this xtask cannot run on its {0}; install xtask {version} there, on PATH", version = env!("CARGO_PKG_VERSION"))]
    Missing(String),
    #[error("the xtask on its PATH is {0}, and this one is {VERSION}; install the same there")]
    OtherVersion(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// How long each end waits for a heartbeat.
pub(crate) fn longest_silence(text: Option<&str>) -> Duration {
    let given = text.and_then(gates_config::parse_duration);
    given.unwrap_or(DEFAULT_SILENCE).max(SHORTEST_SILENCE)
}

/// The arguments that make xtask an agent or a worker.
pub(crate) fn arguments(command: &str, silence: Duration) -> [String; 2] {
    [command.to_owned(), format!("{}s", silence.as_secs())]
}

/// A script for `sh` that starts xtask. In the `variables`, a leading `~/` is the home folder there.
pub(crate) fn script(arguments: &[String], variables: &[(&str, String)]) -> io::Result<String> {
    let (digest, size) = own_digest_and_size()?;
    let system = match Os::HERE {
        Os::Linux => format!("Linux {}", std::env::consts::ARCH),
        Os::Windows => "Windows".to_owned(),
    };

    // Within braces, sh reads all of it before it runs any, and leaves the later input alone.
    let mut script = format!("{{\nsystem='{system}' digest={digest} size={size}\n");
    script += &format!("set -- {}\n", arguments.join(" "));
    for (name, value) in variables {
        script += &match value.strip_prefix("~/") {
            Some(rest) => format!("export {name}=\"$HOME\"/{}\n", quote(rest)),
            None => format!("export {name}={}\n", quote(value)),
        };
    }
    Ok(script + &SCRIPT.replace('\r', "") + "}\n")
}

fn own_digest_and_size() -> io::Result<&'static (String, u64)> {
    static OWN: OnceLock<(String, u64)> = OnceLock::new();
    if let Some(own) = OWN.get() {
        return Ok(own);
    }

    let program = this_program()?;
    let digest = hash::digest_of_file(&program, &CancelToken::default())?;
    let size = program.metadata().at("read", &program)?.len();
    Ok(OWN.get_or_init(|| (hash::hex(&digest[..8]), size)))
}

/// Waits until xtask runs at the other end, and sends this program if that asks for it. `report`
/// hears how many of how many bytes have gone.
pub(crate) fn wait_for_greeting(
    input: &mut impl Write,
    output: &mut impl BufRead,
    report: impl Fn(u64, u64) + Sync,
) -> Result<(), LaunchError> {
    loop {
        let mut line = Vec::new();
        if output.read_until(b'\n', &mut line)? == 0 {
            return Err(LaunchError::Ended);
        }

        let line = String::from_utf8_lossy(&line);
        let Some((_, ours)) = line.trim_end().split_once(MARK) else {
            debug!("the host has printed: {}", line.trim_end());
            continue;
        };

        match ours.split_once(' ') {
            Some(("ready", VERSION)) => return Ok(()),
            Some(("ready", other)) => return Err(LaunchError::OtherVersion(other.to_owned())),
            Some(("missing", system)) => return Err(LaunchError::Missing(system.to_owned())),
            // If the host takes only a part, it has said why, and its output ends.
            Some(("send", _)) => {
                send_program(input, &report).unwrap_or_else(|error| debug!("{error}"))
            }
            _ => debug!("the host has printed: {ours}"),
        }
    }
}

fn send_program(input: &mut impl Write, report: &(impl Fn(u64, u64) + Sync)) -> io::Result<()> {
    let &(_, size) = own_digest_and_size()?;
    debug!("sending this program, of {size} bytes");

    let cancel = CancelToken::default();
    let meter = Meter::new(&cancel, |done| report(done, size));
    let program = File::open(this_program()?)?;
    io::copy(&mut meter.reader(program).take(size), input)?;
    input.flush()
}

/// At the other end: says that xtask runs, and returns the streams for the frames.
#[allow(
    clippy::disallowed_methods,
    reason = "this process's output is the link"
)]
pub(crate) fn greet() -> io::Result<(impl BufRead + Send + 'static, impl Write + Send + 'static)> {
    let mut output = io::stdout();
    writeln!(output, "{MARK}ready {VERSION}")?;

    let input = io::BufReader::with_capacity(READ_BUFFER_BYTES, io::stdin());
    Ok((input, output))
}

/// Keeps a prune away from this program, if it is one that was sent.
pub(crate) fn hold_own_program(env: &Env) -> Option<InUse> {
    let program = std::env::current_exe().ok()?;
    let folder = program.parent()?;
    let tools = gates_host::files::canonical(&Home::locate(env).ok()?.tools()).ok()?;

    if folder.parent() != Some(&tools) {
        return None;
    }
    InUse::share(folder, &CancelToken::default()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answer_to(mut output: &[u8]) -> Result<(), String> {
        wait_for_greeting(&mut Vec::new(), &mut output, |_, _| {}).map_err(|it| it.to_string())
    }

    #[test]
    fn a_greeting_is_found_behind_what_a_login_prints_and_must_be_of_this_version() {
        let ready = format!("Welcome\r\nno newline here{MARK}ready {VERSION}\n");
        assert_eq!(answer_to(ready.as_bytes()), Ok(()));

        let older = answer_to(b"xtask-link ready 0.1.0/1\n").unwrap_err();
        assert!(older.contains("is 0.1.0/1, and this one is"), "{older}");

        let missing = answer_to(b"xtask-link missing Linux riscv64\n").unwrap_err();
        assert!(
            missing.contains("its Linux riscv64; install xtask"),
            "{missing}"
        );
        assert!(answer_to(b"Welcome\n").unwrap_err().contains("has ended"));
    }
}

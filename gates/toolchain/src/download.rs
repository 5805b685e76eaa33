//! A tool from a `url`: fetched, checked against its hash, and unpacked.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::time::Duration;

use gates_exec::step::{Context, Failure};
use gates_host::files::{self, At};
use gates_host::{Os, hash, http, unpack};
use tracing::debug;

const LONGEST_SILENCE: Duration = Duration::from_secs(60);
const CHUNK_BYTES: usize = 256 << 10;

#[derive(Debug, thiserror::Error)]
enum DownloadError {
    #[error("cannot download {url}: {error}")]
    Fetch { url: String, error: FetchError },
    #[error("{url} is refused: its SHA-256 is {found}, and the config says {expected}")]
    WrongHash {
        url: String,
        found: String,
        expected: String,
    },
    #[error("{url} is refused: {error}")]
    Unpack { url: String, error: io::Error },
}

impl From<DownloadError> for Failure {
    fn from(error: DownloadError) -> Failure {
        Failure::error(error)
    }
}

#[derive(Debug, thiserror::Error)]
enum FetchError {
    /// With the status line, such as `404 Not Found`.
    #[error("the server answered {0}")]
    Refused(String),
    #[error("the server has fallen silent")]
    Silent,
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Unpacks an archive into `folder`. Any other file is taken to be the program itself.
pub(crate) fn download(
    context: &Context,
    url: &str,
    sha256: &str,
    folder: &Path,
    program: &str,
) -> Result<(), Failure> {
    let shown = context.shown_url(url);
    context.say(&format!("downloading {shown}"));

    let scratch = context.scratch.path();
    let mut file = tempfile::tempfile_in(scratch).at("write in", scratch)?;
    fetch(context, url, program, &mut file).map_err(|error| DownloadError::Fetch {
        url: shown.clone(),
        error,
    })?;

    file.rewind()?;
    let found = hash::sha256(context.cancel().reader(&file))?;
    if found != sha256 {
        return Err(Failure::from(DownloadError::WrongHash {
            url: shown.clone(),
            found,
            expected: sha256.to_owned(),
        }));
    }

    files::create_dir_all(folder)?;
    let unpacked = unpack::unpack(&file, folder, context.cancel());
    let is_archive = unpacked.map_err(|error| DownloadError::Unpack {
        url: shown.clone(),
        error,
    })?;

    if !is_archive {
        debug!("the download is no archive, so it is taken to be {program} itself");
        let name = program.trim_end_matches(".exe").to_owned() + Os::HERE.exe_suffix();
        unpack::write_file(&unpack::place(folder, &name)?, 0o755, &mut file)?;
    }
    Ok(())
}

fn fetch(context: &Context, url: &str, program: &str, file: &mut File) -> Result<(), FetchError> {
    let address = url.to_owned();
    let env = context.env.clone();
    let response = unless_silent(context, move || http::get(&address, &env))??;
    if !response.status().is_success() {
        return Err(FetchError::Refused(response.status().to_string()));
    }

    let total_or_unknown = response.body().content_length().unwrap_or(0);
    let meter = context.meter(format!("downloading {program}"), total_or_unknown);

    let mut body = response.into_body().into_reader();
    let mut chunk = vec![0; CHUNK_BYTES];
    loop {
        // The read runs on another thread, which takes the body and the buffer and hands them back.
        let read;
        (read, body, chunk) = unless_silent(context, move || (body.read(&mut chunk), body, chunk))?;

        match read {
            Ok(0) => return Ok(()),
            Ok(count) => {
                file.write_all(&chunk[..count])?;
                meter.advance(count as u64)?;
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error.into()),
        }
    }
}

/// Runs a call that waits for the server, and gives up on it after [`LONGEST_SILENCE`].
fn unless_silent<T: Send + 'static>(
    context: &Context,
    wait: impl FnOnce() -> T + Send + 'static,
) -> Result<T, FetchError> {
    let token = context.cancel().with_timeout(LONGEST_SILENCE);
    token.detach(wait).map_err(|_| FetchError::Silent)
}

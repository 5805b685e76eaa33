//! A tool from a `url`: fetched, checked against its hash, and unpacked.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::time::Duration;

use gates_exec::step::{Context, Failure};
use gates_host::{Os, files, hash, http, unpack};

const LONGEST_SILENCE: Duration = Duration::from_secs(60);
const CHUNK_BYTES: usize = 256 << 10;

pub(super) fn download(
    context: &Context,
    url: &str,
    sha256: &str,
    folder: &Path,
    program: &str,
) -> Result<(), Failure> {
    context.say(&format!("downloading {url}"));
    let mut file = tempfile::tempfile_in(context.scratch.path())?;
    fetch(context, url, program, &mut file)
        .map_err(|error| Failure::Error(format!("cannot download {url}: {error}")))?;
    file.rewind()?;
    let found = hash::sha256(context.cancel().reader(&file))?;
    if found != sha256 {
        return Err(Failure::Error(format!(
            "{url} is refused: its SHA-256 is {found}, and the config says {sha256}"
        )));
    }

    files::create_dir_all(folder)?;
    let unpacked = unpack::unpack(&file, folder, context.cancel());
    let is_archive =
        unpacked.map_err(|error| Failure::Error(format!("{url} is refused: {error}")))?;
    if !is_archive {
        let name = format!(
            "{}{}",
            program.trim_end_matches(".exe"),
            Os::HERE.exe_suffix()
        );
        unpack::write_file(&unpack::place(folder, &name)?, 0o755, &mut file)?;
    }
    Ok(())
}

fn fetch(context: &Context, url: &str, program: &str, file: &mut File) -> io::Result<()> {
    let address = url.to_owned();
    let env = context.env.clone();
    let response = unless_silent(context, move || http::get(&address, &env))??;
    if !response.status().is_success() {
        return Err(io::Error::other(format!(
            "the server answered {}",
            response.status()
        )));
    }

    let meter = context.meter(
        format!("downloading {program}"),
        response.body().content_length().unwrap_or(0),
    );
    let mut body = response.into_body().into_reader();
    let mut chunk = vec![0; CHUNK_BYTES];
    loop {
        let read;
        (read, body, chunk) = unless_silent(context, move || (body.read(&mut chunk), body, chunk))?;
        match read {
            Ok(0) => return Ok(()),
            Ok(count) => {
                file.write_all(&chunk[..count])?;
                meter.advance(count as u64)?;
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}

fn unless_silent<T: Send + 'static>(
    context: &Context,
    wait: impl FnOnce() -> T + Send + 'static,
) -> io::Result<T> {
    let waited = context.cancel().with_timeout(LONGEST_SILENCE).detach(wait);
    waited.map_err(|_| io::Error::other("the server has fallen silent"))
}

//! A tool from a `url`: fetched, checked against its hash, and unpacked.

use std::io::{self, Seek};
use std::path::Path;
use std::time::{Duration, Instant};

use crate::host::{Os, files, hash, http, unpack};
use crate::step::{Context, Failure, Meter};

const SILENCE: Duration = Duration::from_secs(60);

pub(super) fn download(
    context: &Context,
    url: &str,
    sha256: &str,
    folder: &Path,
    program: &str,
) -> Result<(), Failure> {
    let failed = |reason: &dyn std::fmt::Display| Failure::Error(format!("cannot download {url}: {reason}"));
    context.say(&format!("downloading {url}"));
    let mut file = tempfile::tempfile_in(&context.session.tmp)?;
    let (address, mut sink, (sender, sizes)) = (url.to_owned(), file.try_clone()?, std::sync::mpsc::channel());
    // On a thread of its own, so that a server which falls silent cannot hold up a cancel.
    let fetching = std::thread::Builder::new().spawn(move || {
        let response = http::agent(&address, true).get(&address).call().map_err(io::Error::other)?;
        if !response.status().is_success() {
            return Err(io::Error::other(format!("the server answered {}", response.status())));
        }
        let _ = sender.send(response.body().content_length().unwrap_or(0));
        io::copy(&mut response.into_body().into_reader(), &mut sink)
    })?;
    let (mut meter, mut done, mut moved) = (None, 0, Instant::now());
    while !fetching.is_finished() {
        context.leash.sleep(Duration::from_millis(20))?;
        meter = meter.or_else(|| {
            Some(Meter::new(
                &context.session.events,
                context.leash,
                format!("downloading {program}"),
                sizes.try_recv().ok()?,
            ))
        });
        match file.metadata()?.len() - done {
            0 if moved.elapsed() > SILENCE => return Err(failed(&"the server has fallen silent")),
            0 => {}
            more => {
                (done, moved) = (done + more, Instant::now());
                meter.iter().try_for_each(|meter| meter.advance(more))?;
            }
        }
    }
    fetching.join().map_err(|_| failed(&"the download broke off"))?.map_err(|error| failed(&error))?;
    let found = file.rewind().and_then(|()| hash::sha256(&file))?;
    if found != sha256 {
        return Err(Failure::Error(format!("{url} is refused: its SHA-256 is {found}, and the config says {sha256}")));
    }
    files::create_dir_all(folder)?;
    if !unpack::unpack(&file, folder).map_err(|error| Failure::Error(format!("{url} is refused: {error}")))? {
        let name = format!("{}{}", program.trim_end_matches(".exe"), Os::HERE.exe_suffix());
        unpack::write_file(&unpack::place(folder, &name)?, 0o755, &mut file)?;
    }
    Ok(())
}

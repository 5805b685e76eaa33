//! The launcher as a container starts it.
//!
//! An image often has an older C library than the host, or another one, and could not load this
//! program. So the container gets a folder with the program, the host's loader and the libraries,
//! and a script under the cache's name that starts the one with the others.

use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use gates_config::syntax::quote;
use gates_host::env::Env;
use gates_host::files::{self, At, AtomicFile};
use gates_host::{hash, process};

use super::TABLE;

/// The script's first argument for this program. The second is the path that it was called by.
pub(super) const CALLED_AS: &str = "--launcher-called-as";

/// Where the script for `launcher` lies.
pub(super) fn script_of(launcher: &Path) -> PathBuf {
    let name = launcher.file_name().unwrap_or(launcher.as_os_str());
    launcher.with_file_name("images").join(name)
}

/// Each file is replaced whole, since a container of another run may be using the folder.
pub(super) fn write_script(launcher: &Path) -> io::Result<()> {
    let script = script_of(launcher);
    let permissions = fs::metadata(launcher).at("read", launcher)?.permissions();
    copy(
        &launcher.with_file_name(TABLE),
        &script.with_file_name(TABLE),
    )?;

    let private = script.with_file_name("lib");
    let program = private.join("xtask");
    let link = private.join(format!("{:x}", hash::random()));
    files::create_dir_all(&private)?;
    fs::hard_link(launcher, &link).at("create the link", &link)?;
    files::rename(&link, &program)?;

    let mut command = vec![quoted(&program)];
    for library in libraries_of(launcher)? {
        let Some(name) = library.path.file_name() else {
            continue;
        };

        let own = private.join(name);
        copy(&library.path, &own)?;
        if library.is_loader {
            command.insert(
                0,
                format!("{} --library-path {}", quoted(&own), quoted(&private)),
            );
        }
    }

    let command = command.join(" ");
    let text = format!("#!/bin/sh\nexec {command} {CALLED_AS} \"$0\" \"$@\"\n");
    replace(&script, text.as_bytes(), permissions)
}

fn quoted(path: &Path) -> String {
    quote(&files::slashed(path))
}

struct Library {
    path: PathBuf,
    is_loader: bool,
}

/// Asks the loader, as `ldd` does. A static program has none, and answers with a version.
fn libraries_of(launcher: &Path) -> io::Result<Vec<Library>> {
    let mut env = Env::default();
    env.set("LD_TRACE_LOADED_OBJECTS", "1");
    if let Some(folders) = std::env::var_os("LD_LIBRARY_PATH") {
        env.set("LD_LIBRARY_PATH", folders);
    }

    let arguments = [OsString::from("--version")];
    let output = process::output_of(launcher, &arguments, &env).at("start", launcher)?;
    let listing = String::from_utf8_lossy(&output.stdout);
    Ok(listing.lines().filter_map(parse_library).collect())
}

/// `libc.so.6 => /lib/libc.so.6 (0x7f00)`, or for the loader a path and an address.
fn parse_library(line: &str) -> Option<Library> {
    let (entry, _address) = line.trim().rsplit_once(" (0x")?;
    let path = entry.split_once(" => ").map_or(entry, |(_, path)| path);

    path.starts_with('/').then(|| Library {
        path: path.into(),
        is_loader: entry.starts_with('/'),
    })
}

fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let source = File::open(from).at("read", from)?;
    let permissions = source.metadata().at("read", from)?.permissions();
    replace(to, source, permissions)
}

fn replace(path: &Path, mut content: impl Read, permissions: Permissions) -> io::Result<()> {
    let out = AtomicFile::create(path)?;
    io::copy(&mut content, &mut out.file()).at("write", path)?;
    out.file().set_permissions(permissions).at("write", path)?;
    out.commit()
}

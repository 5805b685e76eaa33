//! One stored result: a compressed tar of a manifest and the outputs. The same file serves locally
//! and on S3.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::error::BadEntry;
use crate::listing::{Listing, file_digest};
use gates_config::eval::Captures;
use gates_host::file_set::FileSet;
use gates_host::meter::Meter;
use gates_host::pack;
use gates_host::stamp::Kind;
use gates_host::store::{Format, FormatError};
use gates_host::tar_reader::TarReader;
use gates_host::{files, hash, unpack};

const FORMAT: Format = Format::with_version_field(1);

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    key: String,
    pub captures: Captures,
    /// Each output's path from the root, with its kind and its content's hash.
    pub outputs: BTreeMap<String, String>,
}

/// Writes an entry, and says whether the outputs or the captures hold any of `needles`.
pub fn write(
    file: &File,
    key: &str,
    captures: &Captures,
    root: &Path,
    outputs: &Listing,
    needles: &[String],
    meter: &Meter,
) -> io::Result<bool> {
    let manifest = FORMAT.encode(&Manifest {
        key: key.to_owned(),
        captures: captures.clone(),
        outputs: outputs.digests(),
    })?;
    let is_in_outputs = pack::write(file, &manifest, root, &outputs.files, needles, meter)?;

    let mut texts = captures.values().map(|capture| &capture.text);
    Ok(is_in_outputs || texts.any(|text| needles.iter().any(|needle| text.contains(needle))))
}

/// Unpacks an entry into `staging`, and checks every byte of it against its manifest.
pub fn stage(
    file: &File,
    key: &str,
    outputs: &FileSet,
    staging: &Path,
    meter: &Meter,
) -> io::Result<Manifest> {
    let mut archive = TarReader::new(BufReader::new(zstd::Decoder::new(meter.reader(file))?));
    let mut entries = archive.entries()?;
    let mut first = entries.next().ok_or(BadEntry::Empty)??;
    let mut bytes = Vec::new();
    first.read_to_end(&mut bytes)?;

    let manifest = match FORMAT.decode::<Manifest>(&bytes) {
        Ok(manifest) if manifest.key == key => manifest,
        Ok(_) | Err(FormatError::OtherVersion { .. }) => {
            return Err(BadEntry::OtherFormatOrKey.into());
        }
        Err(error) => return Err(error.into()),
    };

    let mut staged = BTreeMap::new();
    let mut link_targets = BTreeMap::new();
    for entry in entries {
        let mut entry = entry?;
        let full = String::from_utf8_lossy(&entry.path_bytes())
            .trim_end_matches('/')
            .to_owned();
        let name = full.strip_prefix(pack::FILES).filter(|name| {
            name.split('/').all(|part| part != ".git") || outputs.has(name.as_bytes())
        });
        let name = name
            .filter(|name| !name.starts_with(".git/"))
            .ok_or_else(|| BadEntry::NotAnOutput(full.to_owned()))?;
        let path: PathBuf = unpack::place(staging, name)?;
        let found = match (entry.header().entry_type(), entry.link_name()?) {
            (tar::EntryType::Directory, _) => files::create_dir_all(&path)
                .map(|()| file_digest(Kind::Folder, &Default::default()))?,
            (tar::EntryType::Symlink, Some(target)) => {
                files::create_parent(&path).and_then(|()| files::symlink(&target, &path))?;
                link_targets.insert(
                    name.to_owned(),
                    files::link_target(&outputs.root().join(name), &target),
                );
                file_digest(
                    Kind::Link,
                    &hash::digest(files::slashed(&target).as_bytes()),
                )
            }
            _ => {
                unpack::write_file(&path, entry.header().mode()?, &mut entry)?;
                file_digest(
                    gates_host::stamp::Stamp::of(&path)?.kind,
                    &hash::digest_of_file(&path, meter.cancel)?,
                )
            }
        };

        staged.insert(name.to_owned(), found);
    }

    // Beside the outputs themselves, it may hold only what their links lead to.
    let mut others: Vec<&String> = staged
        .keys()
        .filter(|name| !outputs.has(name.as_bytes()))
        .collect();
    while let Some(link) = link_targets
        .keys()
        .find(|link| !others.contains(link))
        .cloned()
    {
        let target = link_targets.remove(&link).unwrap_or_default();
        if !outputs.root().join(&link).starts_with(&target) {
            others.retain(|name| !outputs.root().join(name).starts_with(&target));
        }
    }

    if let Some(name) = others.first() {
        return Err(BadEntry::NotAnOutput(name.to_string()).into());
    }

    // The checksum comes last, and covers the manifest too.
    io::copy(&mut archive.into_inner(), &mut io::sink())?;
    if staged == manifest.outputs {
        Ok(manifest)
    } else {
        Err(BadEntry::WrongContent.into())
    }
}

/// Whether an error of `stage` is the entry's fault, and not the host's, such as a full disk.
pub fn is_corruption(error: &io::Error) -> bool {
    use io::ErrorKind::{
        AlreadyExists, InvalidData, InvalidInput, IsADirectory, NotADirectory, Other, UnexpectedEof,
    };

    // The last three come from names in the entry that collide.
    matches!(
        error.kind(),
        Other
            | InvalidData
            | InvalidInput
            | UnexpectedEof
            | AlreadyExists
            | IsADirectory
            | NotADirectory
    )
}

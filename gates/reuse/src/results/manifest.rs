//! What a stored result holds. The content of its files lies apart from it, in `parts`.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::Path;

use gates_config::eval::Captures;
use gates_host::file_set::FileSet;
use gates_host::files::{self, At};
use gates_host::stamp::Kind;
use gates_host::store::{Format, FormatError};
use gates_host::{hash, unpack};
use serde::{Deserialize, Serialize};

use super::error::{BadEntry, NotStored};
use super::parts::{self, COMPRESSION_LEVEL, Part};
use crate::listing::{FileDigests, Listing, has_digest, is_folder};

const FORMAT: Format = Format::with_version_field(2);

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    key: String,
    pub captures: Captures,
    /// Each output's path from the root, with its kind and its content's hash.
    pub outputs: FileDigests,
    /// The targets of those that are links.
    pub links: BTreeMap<String, String>,
    pub parts: Vec<Part>,
}

impl Manifest {
    pub fn of(
        key: &str,
        captures: &Captures,
        root: &Path,
        listing: &Listing,
    ) -> io::Result<Manifest> {
        let mut links = BTreeMap::new();
        let mut plain = Vec::new();
        for file in &listing.files {
            let name = file.path.to_str().ok_or(NotStored::NotUnicode)?.to_owned();
            match file.stamp.kind {
                Kind::Folder => {}
                Kind::File | Kind::Executable => plain.push((name, file.stamp.size)),
                Kind::Link => {
                    let path = file.path.under(root);
                    links.insert(name, files::slashed(&path.read_link().at("read", &path)?));
                }
                Kind::Other => return Err(NotStored::SpecialFile(name).into()),
            }
        }

        let members = gates_host::parallel(&plain, |(name, size)| {
            let path = root.join(name);
            let mode = files::mode(&path.metadata().at("read", &path)?).unwrap_or(0o644);
            Ok((name.clone(), *size, mode).into())
        });
        let members = members.into_iter().collect::<io::Result<_>>()?;

        let outputs = listing.digests();
        Ok(Manifest {
            key: key.to_owned(),
            captures: captures.clone(),
            parts: parts::split(members, &outputs),
            outputs,
            links,
        })
    }

    pub fn encode(&self) -> io::Result<Vec<u8>> {
        let mut encoder = zstd::Encoder::new(Vec::new(), COMPRESSION_LEVEL)?;
        encoder.include_checksum(true)?;
        encoder.write_all(&FORMAT.encode(self)?)?;
        encoder.finish()
    }

    /// Accepts only one that is for this key, and would write nothing but these outputs.
    pub fn decode(bytes: &[u8], key: &str, outputs: &FileSet) -> io::Result<Manifest> {
        let manifest = match FORMAT.decode::<Manifest>(&zstd::decode_all(bytes)?) {
            Ok(manifest) if manifest.key == key => manifest,
            Ok(_) | Err(FormatError::OtherVersion { .. }) => {
                return Err(BadEntry::OtherFormatOrKey.into());
            }
            Err(error) => return Err(error.into()),
        };

        if let Some(name) = manifest.first_stranger(outputs) {
            return Err(BadEntry::NotAnOutput(name.to_owned()).into());
        }
        if !manifest.has_content_for_each_output() {
            return Err(BadEntry::WrongContent.into());
        }
        Ok(manifest)
    }

    fn has_content_for_each_output(&self) -> bool {
        let in_parts = self.parts.iter().flat_map(Part::names);
        let with_content = BTreeSet::from_iter(in_parts.chain(self.links.keys()));
        let expected = self.outputs.iter().filter(|(_, digest)| !is_folder(digest));

        expected.map(|(name, _)| name).eq(with_content)
            && self.links.iter().all(|(name, target)| {
                has_digest(&self.outputs[name], &hash::digest(target.as_bytes()))
            })
            && self
                .parts
                .iter()
                .all(|part| part.has_right_id(&self.outputs))
    }

    /// Beside the outputs themselves, a result may hold only what their links lead to.
    fn first_stranger(&self, outputs: &FileSet) -> Option<&str> {
        let mut others = Vec::new();
        for name in self.outputs.keys() {
            let is_output = outputs.has(name.as_bytes());
            let is_in_git = name.split('/').any(|part| part == ".git");
            let is_plain = name.split('/').all(|part| !["", "."].contains(&part))
                && unpack::lexical_place(outputs.root(), name).is_ok();

            if !is_plain || name.starts_with(".git/") || (is_in_git && !is_output) {
                return Some(name);
            }
            if !is_output {
                others.push(name.as_str());
            }
        }

        let root = outputs.root();
        let mut links = Vec::from_iter(&self.links);
        while let Some(index) = links
            .iter()
            .position(|(link, _)| !others.contains(&link.as_str()))
        {
            let (link, text) = links.swap_remove(index);
            let target = files::link_target(&root.join(link), text.as_ref());
            if !root.join(link).starts_with(&target) {
                others.retain(|name| !root.join(name).starts_with(&target));
            }
        }
        others.first().copied()
    }
}

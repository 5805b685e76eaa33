//! The files that hooks may see, and what kind each is.

use std::collections::HashSet;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use file_identify::{Tag, TagSet};
use gates_host::cancel::CancelToken;
use gates_host::file_set::{FileSet, Stamped};
use gates_host::git::{self, Entry, Repo};
use gates_host::glob::Pattern;
use gates_host::process::Owner;
use gates_host::stamp::{Kind, Stamp};
use gates_host::{RelPath, files};

use super::config::{self, HookKeys};
use crate::Files;

pub struct TrackedFile {
    pub entry: Entry,
    /// Relative to the folder in which hooks run.
    pub name: String,
    pub path: PathBuf,
    /// `None` for a file that is not there, and for one that has not been stamped yet.
    pub stamp: Option<Stamp>,
    /// Empty for a file that this run does not check.
    pub tags: TagSet,
}

pub struct Tree {
    /// The folder in which hooks run.
    pub base: PathBuf,
    pub repo: Option<Repo>,
    /// Every tracked file below `base`, and any other that hooks are given.
    pub files: Vec<TrackedFile>,
    cancel: CancelToken,
}

/// What git would track, by the `.gitignore` files that are there.
fn without_git(base: &Path, owner: &Owner) -> io::Result<Vec<Entry>> {
    let found = FileSet::new(base, &[Pattern::wild("**")])?.sources(&Default::default(), owner)?;
    let mut entries = Vec::new();
    for Stamped { path, stamp } in found.files {
        if path.as_path().is_relative() {
            let mut entry = Entry::default();
            entry.path = path;
            entry.mode = if stamp.kind == Kind::Executable {
                0o755
            } else {
                0o644
            };
            entries.push(entry);
        }
    }
    Ok(entries)
}

impl TrackedFile {
    pub fn is_executable_in_git(&self) -> bool {
        self.entry.mode & 0o100 != 0
    }
}

impl Tree {
    pub fn read(base: &Path, repo: Option<Repo>, owner: &Owner) -> io::Result<Tree> {
        let prefix = repo
            .as_ref()
            .map(|repo| repo.path_of(base))
            .unwrap_or_default();
        let entries = match &repo {
            Some(repo) => repo.index()?,
            None => without_git(base, owner)?,
        };

        let mut tracked = Vec::with_capacity(entries.len());
        for entry in entries {
            let Some(relative) = entry
                .path
                .strip_prefix(&prefix)
                .filter(|path| !path.is_root())
            else {
                continue;
            };

            let name = relative.to_string_lossy().into_owned();
            let path = relative.under(base);
            tracked.push(TrackedFile {
                entry,
                name,
                path,
                stamp: None,
                tags: TagSet::new(),
            });
        }

        Ok(Tree {
            base: base.to_owned(),
            repo,
            files: tracked,
            cancel: owner.cancel.clone(),
        })
    }

    /// The name as a program takes it, which need not be Unicode.
    pub fn argument(&self, file: &TrackedFile) -> PathBuf {
        let Ok(relative) = file.path.strip_prefix(&self.base) else {
            return file.path.clone();
        };
        if relative.to_str().is_some() {
            PathBuf::from(&file.name)
        } else {
            relative.to_owned()
        }
    }

    /// Adds those of `wanted` that git does not track.
    pub fn add_untracked(&mut self, wanted: &Files) {
        let paths = match wanted {
            Files::Named(paths) => &paths[..],
            Files::Message(path) => std::slice::from_ref(path),
            Files::All | Files::Changed(_) => &[],
        };

        let tracked: HashSet<&PathBuf> = self.files.iter().map(|file| &file.path).collect();
        let untracked = Vec::from_iter(
            paths
                .iter()
                .filter(|path| !path.is_dir() && !tracked.contains(path)),
        );
        for path in untracked {
            let name = files::shown(path, &self.base);
            let mut entry = Entry::default();
            entry.path = RelPath::from(path.as_path());
            self.files.push(TrackedFile {
                entry,
                name,
                path: path.clone(),
                stamp: None,
                tags: TagSet::new(),
            });
        }
    }

    /// Stamps and tags the `wanted` files. The others lose their stamps and tags.
    pub fn identify(&mut self, wanted: &Files, config: &config::Config) -> Result<(), String> {
        let trusts_modes = self.repo.as_ref().is_none_or(Repo::trusts_modes);
        let has_links = self.repo.as_ref().is_none_or(Repo::has_links);
        let identified = gates_host::parallel(&self.files, |file| -> Result<_, String> {
            self.cancel.check().map_err(|why| why.to_string())?;
            let is_wanted = match wanted {
                Files::All => true,
                Files::Changed(paths) => paths.contains(&file.entry.path),
                Files::Named(paths) => paths.iter().any(|path| file.path.starts_with(path)),
                Files::Message(path) => file.path == *path,
            };

            if !is_wanted
                || !config::passes_filters(
                    config.files.as_ref(),
                    config.exclude.as_ref(),
                    &file.name,
                )?
            {
                return Ok((None, TagSet::new()));
            }

            match Stamp::of(&file.path) {
                // Git has written the link's target into a plain file.
                Ok(stamp) if file.entry.mode == git::LINK && !has_links => {
                    Ok((Some(stamp), Tag::SYMLINK.into()))
                }
                Ok(stamp) => Ok((Some(stamp), tags(file, &stamp, trusts_modes))),
                Err(_) => Ok((None, TagSet::new())),
            }
        });
        for (file, result) in self.files.iter_mut().zip(identified) {
            (file.stamp, file.tags) = result?;
        }
        Ok(())
    }

    pub fn selects(keys: &HookKeys, file: &TrackedFile) -> Result<bool, String> {
        Ok(!file.tags.is_empty()
            && file.stamp.is_some()
            && keys.has_types(file.tags)
            && config::passes_filters(keys.files.as_ref(), keys.exclude.as_ref(), &file.name)?)
    }

    /// The indices of a hook's files.
    pub fn select(&self, keys: &HookKeys) -> Result<Vec<usize>, String> {
        let mut selected = Vec::new();
        for (index, file) in self.files.iter().enumerate() {
            // A regex may backtrack for a while on each name.
            self.cancel.check().map_err(|why| why.to_string())?;
            if Tree::selects(keys, file)? {
                selected.push(index);
            }
        }
        Ok(selected)
    }
}

/// As the `identify` package tags a file, but by what git would store where the file system cannot say:
/// on Windows every file counts as executable, and a link may be checked out as plain text.
fn tags(file: &TrackedFile, stamp: &Stamp, trusts_modes: bool) -> TagSet {
    match stamp.kind {
        Kind::Folder => return Tag::DIRECTORY.into(),
        Kind::Link => return Tag::SYMLINK.into(),
        Kind::Other => return Tag::SOCKET.into(),
        _ if file.entry.mode == git::LINK && !trusts_modes => return Tag::SYMLINK.into(),
        Kind::File | Kind::Executable => {}
    }

    let executable = if trusts_modes {
        stamp.kind == Kind::Executable
    } else {
        file.is_executable_in_git()
    };

    let by_name = file_identify::tags_from_filename(&file.name);
    let mut tags = by_name.with(Tag::FILE).with(if executable {
        Tag::EXECUTABLE
    } else {
        Tag::NON_EXECUTABLE
    });
    if !tags.has_encoding() {
        let mut start = Vec::new();
        if let Ok(opened) = std::fs::File::open(&file.path) {
            // A file that cannot be read counts as empty here. The hook that reads it reports the error.
            let _ = opened
                .take(file_identify::TEXT_PROBE_LEN as u64)
                .read_to_end(&mut start);
        }

        if executable
            && by_name.is_empty()
            && let Some(program) = file_identify::parse_shebang_bytes(&start).first()
        {
            tags = tags.union(file_identify::tags_from_interpreter(program));
        }

        tags.insert(if file_identify::is_text_bytes(&start) {
            Tag::TEXT
        } else {
            Tag::BINARY
        });
    }
    tags
}

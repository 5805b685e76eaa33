//! The files that hooks may see, and what kind each is.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use file_identify::{Tag, TagSet};
use gates::host::cancel::CancelToken;
use gates::host::file_set::{FileSet, Stamped};
use gates::host::git::{self, Entry, Repo};
use gates::host::glob::Pattern;
use gates::host::process::Owner;
use gates::host::stamp::{Kind, Stamp};
use gates::host::{self, files};

use super::config::{self, HookKeys};
use crate::Checked;

pub struct TrackedFile {
    pub entry: Entry,
    /// From the folder in which hooks run.
    pub name: String,
    pub path: PathBuf,
    /// `None` for a file that is not there, and for one that nobody has looked at yet.
    pub stamp: Option<Stamp>,
    /// Empty for a file that this run does not check.
    pub tags: TagSet,
}

pub struct Tree {
    /// The folder in which hooks run.
    pub base: PathBuf,
    pub repo: Option<Repo>,
    /// Every tracked file below `base`.
    pub files: Vec<TrackedFile>,
    prefix: usize,
    cancel: CancelToken,
}

/// What git would track, by the `.gitignore` files that are there.
fn without_git(base: &Path, owner: &Owner) -> io::Result<Vec<Entry>> {
    let entry = |(path, stamp): Stamped| {
        let mut entry = Entry::default();
        (entry.path, entry.mode) = (path, if stamp.kind == Kind::Executable { 0o755 } else { 0o644 });
        entry
    };
    Ok(FileSet::new(base, &[Pattern::wild("**")])?
        .sources(&Default::default(), owner)?
        .files
        .into_iter()
        .filter(|(path, _)| files::path_from_bytes(path).is_relative())
        .map(entry)
        .collect())
}

impl Tree {
    pub fn read(base: &Path, repo: Option<Repo>, owner: &Owner) -> io::Result<Tree> {
        let prefix = repo.as_ref().map(|repo| repo.prefix(base)).unwrap_or_default();
        let entries = repo.as_ref().map_or_else(|| without_git(base, owner), Repo::index)?;
        let file = |entry: Entry| {
            let inside = entry.path.strip_prefix(prefix.as_bytes())?;
            let (name, path) =
                (String::from_utf8_lossy(inside).into_owned(), base.join(files::path_from_bytes(inside)));
            Some(TrackedFile { entry, name, path, stamp: None, tags: TagSet::new() })
        };
        Ok(Tree {
            base: base.to_owned(),
            repo,
            files: entries.into_iter().filter_map(file).collect(),
            prefix: prefix.len(),
            cancel: owner.cancel.clone(),
        })
    }

    /// The name as a program takes it, which need not be Unicode.
    pub fn argument(&self, file: &TrackedFile) -> PathBuf {
        files::path_from_bytes(&file.entry.path[self.prefix..])
    }

    /// Looks at the files that this run checks.
    pub fn identify(&mut self, checked: Option<&Checked>, config: &config::Config) -> Result<(), String> {
        let trusts_modes = self.repo.as_ref().is_none_or(Repo::trusts_modes);
        let wanted = checked.and_then(|checked| checked.files.as_ref());
        let look = |file: &TrackedFile| -> Result<_, String> {
            self.cancel.check().map_err(|why| why.to_string())?;
            if wanted.is_some_and(|wanted| !wanted.contains(&file.entry.path))
                || !config::passes_filters(config.files.as_ref(), config.exclude.as_ref(), &file.name)?
            {
                return Ok(None);
            }
            Ok(Stamp::of(&file.path).ok().map(|stamp| (stamp, tags(file, &stamp, trusts_modes))))
        };
        for (index, found) in host::parallel(&self.files, look).into_iter().enumerate() {
            let found = found?;
            (self.files[index].stamp, self.files[index].tags) =
                (found.map(|found| found.0), found.map(|found| found.1).unwrap_or_default());
        }
        Ok(())
    }

    /// Makes a commit's message the one file that hooks see.
    pub fn only_message(&mut self, path: &Path) -> io::Result<()> {
        let mut file = TrackedFile {
            entry: Entry::default(),
            name: files::slashed(path),
            path: path.to_owned(),
            stamp: Some(Stamp::of(path)?),
            tags: TagSet::new(),
        };
        file.entry.path = file.name.clone().into_bytes();
        file.tags = file.stamp.map(|stamp| tags(&file, &stamp, true)).unwrap_or_default();
        (self.files, self.prefix) = (vec![file], 0);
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
    let executable = if trusts_modes { stamp.kind == Kind::Executable } else { file.entry.mode & 0o100 != 0 };
    let by_name = file_identify::tags_from_filename(&file.name);
    let mut tags = by_name.with(Tag::FILE).with(if executable { Tag::EXECUTABLE } else { Tag::NON_EXECUTABLE });
    if !tags.has_encoding() {
        let mut start = Vec::new();
        let _ = std::fs::File::open(&file.path)
            .and_then(|opened| opened.take(file_identify::TEXT_PROBE_LEN as u64).read_to_end(&mut start));
        if let Some(program) =
            file_identify::parse_shebang_bytes(&start).first().filter(|_| executable && by_name.is_empty())
        {
            tags = tags.union(file_identify::tags_from_interpreter(program));
        }
        tags.insert(if file_identify::is_text_bytes(&start) { Tag::TEXT } else { Tag::BINARY });
    }
    tags
}

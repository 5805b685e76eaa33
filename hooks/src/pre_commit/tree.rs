//! The files that hooks may see, and the type of each.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::slice;

use file_identify::{Tag, TagSet};
use gates_exec::step::Failure;
use gates_host::cancel::{CancelToken, Stop};
use gates_host::file_set::{FileSet, Stamped};
use gates_host::git::{self, Entry, Repo};
use gates_host::process::Owner;
use gates_host::stamp::{Kind, KnownStamps, Stamp};
use gates_host::{RelPath, files, glob};
use tracing::debug;

use super::config::{Config, HookKeys};
use super::pattern::MatchError;
use crate::Files;

/// Why the files of a hook could not be chosen.
#[derive(Debug, thiserror::Error)]
pub(crate) enum SelectError {
    #[error("{0}")]
    Stopped(Stop),
    #[error(transparent)]
    Match(#[from] MatchError),
}

impl From<SelectError> for Failure {
    fn from(error: SelectError) -> Failure {
        Failure::error(error)
    }
}

/// The files of one step. Other modules refer to a file by its position in `files`.
pub(crate) struct Tree {
    /// The folder in which hooks run.
    pub base: PathBuf,
    pub repo: Option<Repo>,
    /// Every tracked file below `base`, and any other file that hooks are given.
    pub files: Vec<TreeFile>,
    cancel: CancelToken,
}

/// A file that hooks may see.
pub(crate) struct TreeFile {
    /// Git's entry. For a file that git does not track, one without an object id.
    pub entry: Entry,
    /// The path from the tree's base.
    pub relative: RelPath,
    /// `relative` as text, for patterns and messages. It is exact only if the path is Unicode.
    pub name: String,
    /// The absolute path.
    pub path: PathBuf,
    /// `None` for a file that is not there, and for one that has not been stamped yet.
    pub stamp: Option<Stamp>,
    /// The file's types. Empty for a file that this run does not check.
    pub tags: TagSet,
}

/// What the file system of a checkout can store. For the rest, git's index is asked.
#[derive(Clone, Copy)]
struct FileSystem {
    /// False on Windows, where every file counts as executable.
    has_modes: bool,
    /// Where this is false, git writes a link's target into a plain file.
    has_links: bool,
}

impl Tree {
    /// Lists the files below `base`. None of them is stamped or tagged yet.
    pub(crate) fn read(base: &Path, repo: Option<Repo>, owner: &Owner) -> io::Result<Tree> {
        let (entries, base_from_top) = match &repo {
            Some(repo) => (repo.index()?, repo.path_of(base)),
            None => {
                debug!("there is no repository, so hooks see what no .gitignore rules out");
                (entries_without_git(base, owner)?, RelPath::default())
            }
        };

        let mut files = Vec::with_capacity(entries.len());
        for entry in entries {
            if let Some(relative) = entry.path.strip_prefix(&base_from_top)
                && !relative.is_root()
            {
                let path = relative.under(base);
                files.push(TreeFile::new(entry, relative, path));
            }
        }

        Ok(Tree {
            base: base.to_owned(),
            repo,
            files,
            cancel: owner.cancel.clone(),
        })
    }

    /// Adds the files of `wanted` that git does not track.
    pub(crate) fn add_untracked(&mut self, wanted: &Files) {
        let paths = match wanted {
            Files::Named(paths) => paths.as_slice(),
            Files::Message(path) => slice::from_ref(path),
            Files::All | Files::Changed(_) => return,
        };

        let tracked: HashSet<&PathBuf> = self.files.iter().map(|file| &file.path).collect();
        let untracked: Vec<&PathBuf> = paths
            .iter()
            .filter(|path| !path.is_dir() && !tracked.contains(path))
            .collect();

        for path in untracked {
            let mut entry = Entry::default();
            entry.path = RelPath::from(path.as_path());

            let relative = RelPath::of(path, &self.base);
            self.files
                .push(TreeFile::new(entry, relative, path.clone()));
        }
    }

    /// The folder at which the paths of the entries start.
    pub(crate) fn top(&self) -> &Path {
        match &self.repo {
            Some(repo) => &repo.top,
            None => &self.base,
        }
    }

    /// A file's name as a program takes it, which need not be Unicode.
    pub(crate) fn argument(&self, position: usize) -> PathBuf {
        let file = &self.files[position];
        let Ok(relative) = file.path.strip_prefix(&self.base) else {
            return file.path.clone();
        };

        // `name` has forward slashes on every system, but is exact only for Unicode.
        if relative.to_str().is_some() {
            PathBuf::from(&file.name)
        } else {
            relative.to_owned()
        }
    }

    /// Stamps and tags the `wanted` files that the config includes. The other files lose their
    /// stamps and tags.
    pub(crate) fn identify(&mut self, wanted: &Files, config: &Config) -> Result<(), SelectError> {
        let file_system = FileSystem {
            has_modes: self.repo.as_ref().is_none_or(Repo::trusts_modes),
            has_links: self.repo.as_ref().is_none_or(Repo::has_links),
        };

        let identified = gates_host::parallel(&self.files, |file| -> Result<_, SelectError> {
            self.cancel.check().map_err(SelectError::Stopped)?;

            if file.is_among(wanted)
                && config.includes(&file.name)?
                && let Some(stamp) = if_present(&file.path, Stamp::of(&file.path))
            {
                return Ok((Some(stamp), file.read_tags(&stamp, file_system)));
            }
            Ok((None, TagSet::new()))
        });

        for (file, result) in self.files.iter_mut().zip(identified) {
            (file.stamp, file.tags) = result?;
        }
        Ok(())
    }

    /// The positions of a hook's files.
    pub(crate) fn select(&self, keys: &HookKeys) -> Result<Vec<usize>, SelectError> {
        let mut selected = Vec::new();
        for (position, file) in self.files.iter().enumerate() {
            // A regex may backtrack for a while on each name.
            self.cancel.check().map_err(SelectError::Stopped)?;

            if file.is_selected_by(keys)? {
                selected.push(position);
            }
        }
        Ok(selected)
    }

    /// The stamps that were last taken of the files at these positions.
    pub(crate) fn stamps(&self, positions: &[usize]) -> Vec<Option<Stamp>> {
        positions
            .iter()
            .map(|&position| self.files[position].stamp)
            .collect()
    }

    /// Brings the stamps of the files at these positions up to date.
    pub(crate) fn restamp(&mut self, positions: &[usize], known: &KnownStamps) {
        let stamps = known.of_each(positions.iter().map(|&position| &self.files[position].path));

        for (&position, stamp) in positions.iter().zip(stamps) {
            self.files[position].stamp = stamp;
        }
    }

    /// Takes a stamp of git's index file, if there is one.
    pub(crate) fn index_stamp(&self) -> Option<Stamp> {
        let repo = self.repo.as_ref()?;
        let path = repo.index_path();
        if_present(&path, Stamp::of(&path))
    }
}

impl TreeFile {
    fn new(entry: Entry, relative: RelPath, path: PathBuf) -> TreeFile {
        let name = relative.to_string_lossy().into_owned();

        TreeFile {
            entry,
            relative,
            name,
            path,
            stamp: None,
            tags: TagSet::new(),
        }
    }

    pub(crate) fn is_executable_in_git(&self) -> bool {
        self.entry.mode & 0o100 != 0
    }

    pub(crate) fn is_link_in_git(&self) -> bool {
        self.entry.mode == git::LINK
    }

    /// Whether this run checks the file, and the hook's filters let it through.
    pub(crate) fn is_selected_by(&self, keys: &HookKeys) -> Result<bool, MatchError> {
        let is_checked = !self.tags.is_empty() && self.stamp.is_some();
        Ok(is_checked && keys.accepts_tags(self.tags) && keys.includes(&self.name)?)
    }

    fn is_among(&self, wanted: &Files) -> bool {
        match wanted {
            Files::All => true,
            Files::Changed(paths) => paths.contains(&self.entry.path),
            Files::Named(paths) => paths.iter().any(|path| self.path.starts_with(path)),
            Files::Message(path) => self.path == *path,
        }
    }

    /// The tags that Python's `identify` package gives the file. Where the file system cannot say
    /// whether it is a link or executable, git's index decides.
    fn read_tags(&self, stamp: &Stamp, file_system: FileSystem) -> TagSet {
        if self.is_link_in_git() && !file_system.has_links {
            return Tag::SYMLINK.into();
        }

        match stamp.kind {
            Kind::Folder => Tag::DIRECTORY.into(),
            Kind::Link => Tag::SYMLINK.into(),
            Kind::Other => Tag::SOCKET.into(),
            Kind::File | Kind::Executable if file_system.has_modes => {
                self.read_tags_of_plain_file(stamp.kind == Kind::Executable)
            }
            Kind::File | Kind::Executable if self.is_link_in_git() => Tag::SYMLINK.into(),
            Kind::File | Kind::Executable => {
                self.read_tags_of_plain_file(self.is_executable_in_git())
            }
        }
    }

    /// The file is opened only if its name does not tell whether it is text.
    fn read_tags_of_plain_file(&self, is_executable: bool) -> TagSet {
        let by_name = file_identify::tags_from_filename(&self.name);
        let by_mode = if is_executable {
            Tag::EXECUTABLE
        } else {
            Tag::NON_EXECUTABLE
        };

        let mut tags = by_name.with(Tag::FILE).with(by_mode);
        if tags.has_encoding() {
            return tags;
        }

        let mut start = Vec::new();
        if let Err(error) = read_start(&self.path, &mut start) {
            // The hook that reads the file reports the error.
            debug!("{} is tagged as if it were empty: {error}", self.name);
        }

        if is_executable
            && by_name.is_empty()
            && let Some(interpreter) = file_identify::parse_shebang_bytes(&start).first()
        {
            tags = tags.union(file_identify::tags_from_interpreter(interpreter));
        }

        if file_identify::is_text_bytes(&start) {
            tags.with(Tag::TEXT)
        } else {
            tags.with(Tag::BINARY)
        }
    }
}

/// Reads as much of a file as is needed to tell text from binary.
fn read_start(path: &Path, buffer: &mut Vec<u8>) -> io::Result<usize> {
    let file = File::open(path)?;
    file.take(file_identify::TEXT_PROBE_LEN as u64)
        .read_to_end(buffer)
}

/// A file that cannot be looked at counts as missing, as it does for pre-commit.
fn if_present(path: &Path, stamp: io::Result<Stamp>) -> Option<Stamp> {
    files::if_present(stamp).unwrap_or_else(|error| {
        debug!("{} counts as missing: {error}", path.display());
        None
    })
}

/// The entries that git would have, going by the `.gitignore` files below `base`.
fn entries_without_git(base: &Path, owner: &Owner) -> io::Result<Vec<Entry>> {
    let everything = FileSet::new(base, &[glob::Pattern::wild("**")])?;
    let found = everything.sources(&Default::default(), owner)?;

    let mut entries = Vec::new();
    for Stamped { path, stamp } in found.files {
        if !path.as_path().is_relative() {
            continue;
        }

        let mut entry = Entry::default();
        entry.path = path;
        entry.mode = match stamp.kind {
            Kind::Executable => 0o755,
            _ => 0o644,
        };
        entries.push(entry);
    }
    Ok(entries)
}

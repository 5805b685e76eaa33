//! No file of the user's is lost, or made older.

use std::fs;
use std::path::Path;
use std::time::SystemTime;

use super::Model;

/// The files that the actions change, and that a verdict depends on.
pub const INPUTS: [&str; 7] = [
    "src/main.c",
    "src/b.c",
    "src/extra.c",
    "first/v.h",
    "second/v.h",
    "local.h",
    "data/refused",
];

/// Files that no build reads: beside the sources, ignored or not, and in the gates' folders.
pub const SAVED: [&str; 8] = [
    "notes.txt",
    "src/notes.txt",
    "src/debug.log",
    "build/notes.txt",
    "build/mine/plot.py",
    "build/CMakeFiles/notes.txt",
    "dist/notes.txt",
    "sdk/notes.txt",
];

/// A file as the user left it.
pub struct UserFile {
    name: &'static str,
    content: Vec<u8>,
    modified: SystemTime,
}

/// What a command may do to the user's files.
#[derive(Clone, Copy, PartialEq)]
pub enum Touch {
    Nothing,
    /// It may give a file a later time, and move one of `SAVED` to the trash.
    MayClean,
}

impl UserFile {
    fn read(root: &Path, name: &'static str) -> Option<UserFile> {
        let path = root.join(name);

        Some(UserFile {
            name,
            content: fs::read(&path).ok()?,
            modified: path.metadata().ok()?.modified().ok()?,
        })
    }
}

impl Model<'_> {
    pub(super) fn user_files(&self) -> Vec<UserFile> {
        let others = [self.way.build_file(), "sdk.tar"];
        let names = INPUTS.into_iter().chain(SAVED).chain(others);

        names
            .filter_map(|name| UserFile::read(&self.project.root, name))
            .collect()
    }

    /// Compares the files with what `user_files` has found before.
    pub(super) fn assert_kept(&mut self, files: Vec<UserFile>, touch: Touch) {
        for before in files {
            let name = before.name;
            let Some(now) = UserFile::read(&self.project.root, name) else {
                let may_go = touch == Touch::MayClean && SAVED.contains(&name);
                assert!(may_go, "{name} is gone");
                self.trashed.push(before);
                continue;
            };

            assert!(now.content == before.content, "{name} has changed");
            assert!(now.modified >= before.modified, "{name} is older");
            if touch == Touch::Nothing {
                assert_eq!(now.modified, before.modified, "{name} has a new time");
            }
        }

        for file in &self.trashed {
            assert!(self.is_in_trash(file), "{} is lost", file.name);
        }
    }

    fn is_in_trash(&self, file: &UserFile) -> bool {
        let Ok(folders) = fs::read_dir(self.project.home.join("trash")) else {
            return false;
        };

        folders
            .filter_map(|folder| UserFile::read(&folder.unwrap().path(), file.name))
            .any(|found| found.content == file.content)
    }
}

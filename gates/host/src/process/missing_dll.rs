//! Windows says only that a program lacks some DLL. This finds out which.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::command::Command;
use super::exit::Exit;
use crate::{binary, files};

impl Exit {
    /// STATUS_DLL_NOT_FOUND.
    pub const MISSING_DLL: Exit = Exit::Code(0xC000_0135_u32 as i32);
}

impl Command {
    /// A line for each DLL that the program, or one of its DLLs, needs and cannot find. There is
    /// none if the program only passed on the exit code of another.
    pub fn describe_missing_dlls(&self) -> String {
        let windows = Path::new(self.env.get("SystemRoot").unwrap_or("C:/Windows".as_ref()));
        let folders = self.dll_folders(windows);

        let mut lines = String::new();
        let mut seen = BTreeSet::new();
        let mut unread = vec![self.program.clone()];
        while let Some(file) = unread.pop() {
            for name in needs_of(&file) {
                if is_api_set(&name) || !seen.insert(name.to_lowercase()) {
                    continue;
                }

                match find_in(&folders, &name) {
                    Some(found) if found.starts_with(windows) => {}
                    Some(found) => unread.push(found),
                    None => {
                        let file = files::slashed(&file);
                        lines += &format!(
                            "{file} needs {name}, which is neither beside the program nor on PATH\n"
                        );
                    }
                }
            }
        }
        lines
    }

    /// Where the loader looks, in its order.
    fn dll_folders(&self, windows: &Path) -> Vec<PathBuf> {
        let mut folders = vec![
            self.program.with_file_name(""),
            windows.join("System32"),
            windows.into(),
            self.dir.clone(),
        ];
        folders.extend(self.env.folders("PATH"));
        folders
    }
}

/// The result only adds to an error's message, so a file that cannot be read needs nothing.
fn needs_of(file: &Path) -> Vec<String> {
    match binary::read(file) {
        Ok(Some(binary)) => binary.needs,
        Ok(None) => Vec::new(),
        Err(error) => {
            tracing::debug!("not looking for missing libraries there: {error}");
            Vec::new()
        }
    }
}

fn find_in(folders: &[PathBuf], name: &str) -> Option<PathBuf> {
    folders
        .iter()
        .map(|folder| folder.join(name))
        .find(|path| path.is_file())
}

/// The name of an API set stands for a part of Windows, and is no file.
fn is_api_set(name: &str) -> bool {
    let name = name.to_lowercase();
    name.starts_with("api-") || name.starts_with("ext-")
}

//! Windows says only that a program lacks some DLL. This finds out which.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{Command, Exit};
use crate::{binary, files};

impl Exit {
    /// STATUS_DLL_NOT_FOUND.
    pub const MISSING_DLL: Exit = Exit::Code(0xC000_0135_u32 as i32);
}

impl Command {
    /// A line for each DLL that the program, or one of its DLLs, needs and cannot find. There is none if it only
    /// passed on the exit code of another program.
    pub fn describe_missing_dlls(&self) -> String {
        let windows = Path::new(self.env.get("SystemRoot").unwrap_or("C:/Windows".as_ref()));

        // In the loader's order.
        let mut folders = vec![
            self.program.with_file_name(""),
            windows.join("System32"),
            windows.into(),
            self.dir.clone(),
        ];
        folders.extend(self.env.folders("PATH"));

        let mut lines = String::new();
        let mut seen = BTreeSet::new();
        let mut unread: Vec<PathBuf> = vec![self.program.clone()];
        while let Some(file) = unread.pop() {
            let Ok(Some(binary)) = binary::read(&file) else {
                continue;
            };
            for name in binary
                .needs
                .iter()
                .filter(|name| !is_api_set(name) && seen.insert(name.to_lowercase()))
            {
                match folders
                    .iter()
                    .map(|folder| folder.join(name))
                    .find(|path| path.is_file())
                {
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
}

/// Such a name stands for a part of Windows, and is no file.
fn is_api_set(name: &str) -> bool {
    let name = name.to_lowercase();
    name.starts_with("api-") || name.starts_with("ext-")
}

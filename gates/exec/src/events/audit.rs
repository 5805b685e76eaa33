//! What `audit` found that a package needs of a machine.

use gates_host::bytes;
use serde::{Deserialize, Serialize};

/// A package's size and device code, and what it needs from outside.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Requirements {
    /// The package's path, from the root.
    pub package: String,
    pub size: u64,
    /// GPU architectures, such as `86` or `90a`.
    pub machine_code: Vec<String>,
    pub ptx: Vec<String>,
    /// The oldest glibc that will do, such as `2.28`.
    pub glibc: Option<String>,
    /// The newest symbol versions that the package asks for, such as `GLIBCXX_3.4.30`.
    pub libstdcxx: Vec<String>,
    /// The libraries that must come from outside the package.
    pub libraries: Vec<String>,
    /// Filled in only when the package is too large.
    pub largest_files: Vec<FileSize>,
}

/// One file of a package.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileSize {
    pub path: String,
    pub size: u64,
}

impl Requirements {
    /// A table for people: a heading and a text in each row.
    pub fn rows(&self) -> Vec<(&'static str, String)> {
        let mut rows = vec![
            ("size", bytes::human(self.size)),
            ("machine code", listed(&self.machine_code)),
            ("PTX", listed(&self.ptx)),
        ];

        if let Some(glibc) = &self.glibc {
            rows.push(("glibc", glibc.clone()));
        }
        if !self.libstdcxx.is_empty() {
            rows.push(("libstdc++", listed(&self.libstdcxx)));
        }

        rows.push(("from outside", listed(&self.libraries)));

        for (index, file) in self.largest_files.iter().enumerate() {
            let heading = if index == 0 { "largest files" } else { "" };
            let size = bytes::human(file.size);
            rows.push((heading, format!("{}, {size}", file.path)));
        }
        rows
    }

    /// The texts that may hold a secret.
    pub(super) fn texts(&mut self) -> Vec<&mut String> {
        let paths = self.largest_files.iter_mut().map(|file| &mut file.path);
        paths
            .chain(&mut self.libraries)
            .chain([&mut self.package])
            .collect()
    }
}

fn listed(items: &[String]) -> String {
    if items.is_empty() {
        return "none".to_owned();
    }
    items.join(", ")
}

//! What a checkout's history holds on disk.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::Not;
use std::path::Path;
use std::sync::LazyLock;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::fingerprint::Fingerprint;
use crate::listing::FileDigests;
use gates_config::eval::Scope;
use gates_config::plan::Label;
use gates_host::hash;
use gates_host::stamp::Stamp;
use gates_host::store::Format;

const FORMAT: Format = Format::with_first_line("xtask-history", 1);

/// A missing or damaged file is an empty record. Files then count as being of unknown origin.
pub fn load<T: Default + DeserializeOwned>(path: &Path) -> T {
    FORMAT.read_if_usable(path).unwrap_or_default()
}

pub fn save(path: &Path, record: &impl Serialize) -> io::Result<()> {
    FORMAT.write(path, record)
}

/// The circumstances of a run that made files.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Recipe {
    pub cell: Option<String>,
    pub recipe: String,
    pub compilers: String,
    pub versions: Option<String>,
    /// What that run built on that xtask could not account for.
    pub doubt: Option<String>,
    /// It configured a CMake folder, so not all that it wrote there comes from the build tool.
    pub has_configured: bool,
}

impl Recipe {
    pub fn of(label: &Label, fingerprint: &Fingerprint, scope: &Scope) -> Recipe {
        Recipe {
            cell: label.cell.clone(),
            recipe: fingerprint.recipe(),
            compilers: fingerprint.compilers(),
            versions: fingerprint.versions(scope),
            doubt: None,
            has_configured: false,
        }
    }

    pub(crate) fn builds_like(&self, other: &Recipe) -> bool {
        let versions_differ =
            self.versions.is_some() && other.versions.is_some() && self.versions != other.versions;
        self.recipe == other.recipe && !versions_differ
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Freshness {
    #[default]
    Current,
    /// The build may not know that it must make the file again.
    Outdated,
    /// A fresh clone may not make the file at all, so a run that uses it as it is cannot be vouched
    /// for.
    Obsolete,
}

/// A file that a gate has left in the checkout.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BuiltFile {
    /// With another stamp, it is somebody else's file.
    pub stamp: u64,
    /// An index into `BuiltFiles::recipes`.
    #[serde(rename = "maker")]
    pub recipe: usize,
    pub freshness: Freshness,
    /// It is in a CMake folder, and a custom command may have made it.
    #[serde(skip_serializing_if = "Not::not")]
    pub custom: bool,
    /// It was there before the gate first wrote to it, so it may hold somebody else's data.
    #[serde(skip_serializing_if = "Not::not")]
    pub adopted: bool,
    /// The gate's latest run or restore does not account for it, so a later gate must not rely on
    /// it.
    #[serde(skip_serializing_if = "Not::not")]
    pub superseded: bool,
}

pub(crate) fn stamp_id(stamp: &Stamp) -> u64 {
    u64::from_le_bytes(hash::digest(&stamp.bytes()).as_chunks().0[0])
}

/// Of one gate, in all its cells.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BuiltFiles {
    #[serde(rename = "makers")]
    recipes: Vec<Recipe>,
    pub files: BTreeMap<String, BuiltFile>,
    pub folders: BTreeSet<String>,
}

impl BuiltFiles {
    pub fn recipe(&self, built_file: &BuiltFile) -> &Recipe {
        static UNKNOWN: LazyLock<Recipe> = LazyLock::new(Recipe::default);
        self.recipes.get(built_file.recipe).unwrap_or(&UNKNOWN)
    }

    /// The file's record, if it still is as it was made.
    pub fn unchanged(&self, name: &str, stamp: &Stamp) -> Option<&BuiltFile> {
        self.files
            .get(name)
            .filter(|built_file| built_file.stamp == stamp_id(stamp))
    }

    pub fn add(
        &mut self,
        name: &str,
        stamp: &Stamp,
        recipe: &Recipe,
        freshness: Freshness,
    ) -> &mut BuiltFile {
        let index = self
            .recipes
            .iter()
            .position(|known| known == recipe)
            .unwrap_or_else(|| {
                self.recipes.push(recipe.clone());
                self.recipes.len() - 1
            });
        let built_file = BuiltFile {
            stamp: stamp_id(stamp),
            recipe: index,
            freshness,
            ..BuiltFile::default()
        };
        self.files
            .entry(name.to_owned())
            .insert_entry(built_file)
            .into_mut()
    }

    pub(crate) fn drop_unused_recipes(&mut self) {
        let used: BTreeSet<usize> = self
            .files
            .values()
            .map(|built_file| built_file.recipe)
            .collect();
        self.recipes = used
            .iter()
            .map(|&index| self.recipes.get(index).cloned().unwrap_or_default())
            .collect();
        for built_file in self.files.values_mut() {
            built_file.recipe = used.range(..built_file.recipe).count();
        }
    }
}

/// What one gate in one cell has read. A warm build reads less than a cold one, so this grows for
/// as long as the gate has built files.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Reads {
    /// As the last run found them. The mark is empty where the file changed during that run.
    pub files: FileDigests,
    /// Those of `files` that it only may have read, on a system that does not tell.
    pub assumed: BTreeSet<String>,
    pub listed_folders: BTreeSet<String>,
    /// The files in the checkout that an `#include` could find, so that a new one is noticed.
    pub headers: BTreeSet<String>,
    /// For each choice of CMake presets, the folders that it has configured.
    pub preset_folders: BTreeMap<String, BTreeSet<String>>,
    pub runs_make: bool,
    #[serde(rename = "had-leftovers")]
    pub had_built_files: bool,
    /// The last run passed, and neither left a file nor compiled one elsewhere.
    pub built_nothing: bool,
    pub compilers: String,
    /// Why some reads are missing here.
    pub gap: Option<String>,
    /// When the last run ended, in nanoseconds since 1970.
    pub ended: i64,
}

//! Whether a run built on a file that a fresh clone might not have had.

use std::collections::BTreeSet;
use std::fmt;

use super::cmake;
use super::gate::GateHistory;
use super::kinds::{Role, file_name, is_within, parent};
use super::records::{BuiltFile, Freshness};
use super::work::Work;
use gates_host::scan::Scanned;
use gates_host::stamp::{Kind, Stamp};

/// A file or a CMake folder that keeps a pass from being shared.
pub struct Unaccounted {
    pub name: String,
    origin: Origin,
}

enum Origin {
    Unknown,
    OtherSettings,
    /// A run that could not be vouched for itself, with the first cause of that.
    DoubtedRun(String),
}

impl Unaccounted {
    /// For the files that this run makes. It stays the same however many runs build on one another.
    pub(super) fn first_cause(&self) -> String {
        match &self.origin {
            Origin::DoubtedRun(cause) => cause.clone(),
            Origin::Unknown | Origin::OtherSettings => self.to_string(),
        }
    }
}

impl fmt::Display for Unaccounted {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let name = &self.name;
        match &self.origin {
            Origin::Unknown => write!(
                f,
                "{name} was not made by a gate, or has been changed since"
            ),
            Origin::OtherSettings => write!(
                f,
                "{name} is left from a run with other steps, values, tools or files"
            ),
            Origin::DoubtedRun(cause) => write!(f, "{name} was made by a run in which {cause}"),
        }
    }
}

/// An untracked file that was there before the run, and still is.
struct Survivor<'a> {
    name: &'a str,
    stamp: Stamp,
    /// The CMake folder that holds it, if the steps worked there.
    folder: Option<&'a str>,
    /// It was read, or is an output.
    is_used: bool,
}

impl GateHistory<'_> {
    pub(super) fn first_unaccounted(
        &self,
        work: &Work,
        read: &BTreeSet<String>,
    ) -> Option<Unaccounted> {
        // These are made again only once the gate is known to run make.
        if !self.reads.runs_make && self.has_run_make(work) {
            let has_survived = |name: &String| work.after.stamp(name) == self.checkout.stamp(name);
            if let Some(name) = self.unknown_products().into_iter().find(has_survived) {
                return Some(Unaccounted {
                    name,
                    origin: Origin::Unknown,
                });
            }
        }

        if let Some(name) = work
            .made
            .iter()
            .find(|name| self.may_have_been_appended_to(name, work))
        {
            return Some(Unaccounted {
                name: name.clone(),
                origin: Origin::Unknown,
            });
        }

        for (name, found) in &self.checkout.files {
            if self.tracked.contains(name)
                || found.stamp.kind == Kind::Folder
                || !has_survived(name, found.stamp, work)
            {
                continue;
            }

            let folder = work
                .cmake_folders
                .iter()
                .map(String::as_str)
                .find(|folder| is_within(name, folder));
            let file = Survivor {
                name,
                stamp: found.stamp,
                folder,
                is_used: read.contains(name) || self.context.is_output(name),
            };
            let origin = match self.built_files.files.get(name) {
                Some(built_file) => self.origin_of_own(&file, built_file),
                None => self.origin_of_other(&file, work),
            };

            if let Some(origin) = origin {
                let folder = folder.filter(|folder| !folder.is_empty());
                let name = folder
                    .unwrap_or_else(|| self.widest_built_file(name))
                    .to_owned();
                return Some(Unaccounted { name, origin });
            }
        }
        None
    }

    /// For an output that was somebody else's file, and has grown.
    fn may_have_been_appended_to(&self, name: &str, work: &Work) -> bool {
        let (Some(before), Some(after)) = (self.checkout.stamp(name), work.after.stamp(name))
        else {
            return false;
        };

        let is_adopted = self
            .built_files
            .files
            .get(name)
            .map_or_else(|| self.is_unknown(name), |own| own.adopted);
        let has_grown = before.size > 0 && after.size > before.size;
        has_grown && is_adopted && self.context.is_output(name) && !self.role(name).is_product()
    }

    /// The outermost folder around the file that holds only what gates have made; or else the file.
    /// The user can remove that in one go.
    fn widest_built_file<'n>(&self, name: &'n str) -> &'n str {
        let is_made = |(name, found): (&String, &Scanned)| {
            found.stamp.kind == Kind::Folder
                || self.built_files.files.contains_key(name)
                || self.is_made_by_another_gate(name)
        };

        let mut folders = name.match_indices('/').map(|(end, _)| &name[..end]);
        let holds_several = |folder: &str| self.checkout.below(folder).nth(1).is_some();
        folders
            .find(|folder| holds_several(folder) && self.checkout.below(folder).all(is_made))
            .unwrap_or(name)
    }

    /// `None` for a file that is in order.
    fn origin_of_own(&self, file: &Survivor, built_file: &BuiltFile) -> Option<Origin> {
        let recipe = self.built_files.recipe(built_file);
        if let Some(cause) = &recipe.doubt
            && (recipe.cell == self.recipe.cell || file.is_used)
        {
            return Some(Origin::DoubtedRun(cause.clone()));
        }

        let is_obsolete = match file.folder {
            Some(_) => built_file.freshness == Freshness::Obsolete,
            None => {
                file.is_used
                    && self.is_plain(file.name)
                    && self.freshness(file.name) == Freshness::Obsolete
            }
        };

        if is_obsolete {
            Some(Origin::OtherSettings)
        } else {
            None
        }
    }

    /// `None` also for an ordinary input, which joins the key instead.
    fn origin_of_other(&self, file: &Survivor, work: &Work) -> Option<Origin> {
        if !file.is_used && file.folder.is_none() {
            return None;
        }

        let histories = self.context.histories;
        let gate = &self.context.label.gate;
        let claims = histories.other_claims(gate, file.name, &file.stamp);
        if !claims.is_empty() {
            if file.is_used && claims.iter().all(|claim| claim.is_superseded) {
                return Some(Origin::OtherSettings);
            }

            // Elsewhere, that gate's result carries its doubt to those that need it.
            file.folder?;
            return claims
                .into_iter()
                .find_map(|claim| claim.doubt)
                .map(Origin::DoubtedRun);
        }

        let is_built = self.role(file.name) == Role::Object || file_name(file.name) == cmake::CACHE;
        let is_in_build_folder = file.folder.is_some_and(|folder| !folder.is_empty());
        let was_made_once = histories.built_files(gate).files.contains_key(file.name);
        let stands_for_built = is_built
            || self.context.is_output(file.name)
            || (file.is_used && (is_in_build_folder || was_made_once));
        let is_link_to_build_folder = work.after.folders.iter().any(|folder| folder == file.name);
        if stands_for_built && !is_link_to_build_folder {
            Some(Origin::Unknown)
        } else {
            None
        }
    }
}

fn has_survived(name: &str, before: Stamp, work: &Work) -> bool {
    if file_name(name) != cmake::CACHE {
        return work.after.stamp(name) == Some(before);
    }
    // CMake rewrites its cache and keeps what it said, unless the steps start by removing the
    // folder.
    cmake::first_configure_file(&work.after, parent(name))
        .is_some_and(|first| !work.made.contains(&first))
}

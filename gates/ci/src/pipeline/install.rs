//! How xtask comes to a fresh runner.

use std::collections::{BTreeMap, BTreeSet};

use gates_config::{Problem, XtaskSource};
use gates_host::{Os, hash};

use super::alias::CargoAlias;
use super::model::{Install, Instance, Packaging, PinnedXtask};
use super::planner::Planner;

impl<'a> Planner<'a> {
    /// The project's alias, unless `[ci] xtask` takes its place.
    pub(super) fn alias(&self) -> Option<&'a CargoAlias> {
        match self.config.ci.xtask {
            Some(_) => None,
            None => self.repository.alias.as_ref(),
        }
    }

    /// The systems that a job's runners may have. For a runner whose system is unknown, only the
    /// systems with an xtask count.
    pub(super) fn systems(&self, instances: &[Instance]) -> Result<BTreeSet<Os>, Problem> {
        let Some(sources) = &self.config.ci.xtask else {
            return Ok(instances.iter().flat_map(Instance::systems).collect());
        };

        let mut systems = BTreeSet::new();
        for instance in instances {
            let mut served = instance.systems();
            served.retain(|&os| sources.on(os).is_some());

            if served.is_empty() {
                let os = instance.os.name();
                let message = format!("a job runs on {os}, and this has no xtask for it");
                return Err(Problem::new(&sources.span, message, format!("add `{os}`")));
            }
            systems.extend(served);
        }
        Ok(systems)
    }

    pub(super) fn install(&self, systems: &BTreeSet<Os>) -> Install<'a> {
        if let Some(alias) = self.alias() {
            return Install::CargoAlias(alias);
        }
        let Some(sources) = &self.config.ci.xtask else {
            return Install::OnPath;
        };

        let mut each = BTreeMap::new();
        for &os in systems {
            if let Some(source) = sources.on(os) {
                each.insert(os, pinned(source));
            }
        }
        Install::Pinned(each)
    }
}

fn pinned(source: &XtaskSource) -> PinnedXtask<'_> {
    match source {
        XtaskSource::Download { url, sha256 } => PinnedXtask::Download {
            url,
            sha256,
            packaging: packaging_of(url),
        },
        XtaskSource::Pypi { package, sha256 } => PinnedXtask::Pypi {
            requirement: match sha256 {
                Some(sha256) => format!("{package} --hash=sha256:{sha256}"),
                None => package.clone(),
            },
        },
        XtaskSource::Build { git, rev } => PinnedXtask::Build {
            git,
            rev,
            key_part: hash::short(format!("{git} {rev}").as_bytes()),
        },
    }
}

fn packaging_of(url: &str) -> Packaging {
    let path = url.split_once(['?', '#']).map_or(url, |(path, _)| path);
    let file = path.rsplit_once('/').map_or(path, |(_, file)| file);

    if file.contains(".tar") || file.ends_with(".tgz") {
        Packaging::Tar
    } else if file.ends_with(".zip") {
        Packaging::Zip
    } else {
        Packaging::Program
    }
}

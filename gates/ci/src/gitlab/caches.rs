//! What a job keeps from run to run. GitLab caches only folders of the checkout.

use gates_config::PRE_COMMIT_FILE;
use gates_host::Os;
use gates_host::store::Home;

use super::generator::Generator;
use super::script::{HOME, TEMP_FOLDER};
use super::variables::literal;
use crate::pipeline::{CachePolicy, CachedFolders, Install, Job, PinnedXtask, slug};
use crate::yaml::Table;

impl Generator<'_> {
    /// GitLab keeps the caches of protected branches apart from the others by itself.
    pub(super) fn caches(&self, job: &Job, os: Os) -> Vec<Table> {
        if self.pipeline.cache_policy == CachePolicy::Never {
            return Vec::new();
        }

        let mut caches = Vec::from_iter(cache_of_xtask(&job.install, os));
        let Some(wanted) = job.caches else {
            return caches;
        };

        let folders = CachedFolders::of(
            self.config,
            &Home::at(format!("{TEMP_FOLDER}/{HOME}").into()),
        );
        let title = slug(&self.pipeline.title);
        let instance = format!("{title}-{}-$GATES_CI_CELL-{}", job.id.name, os.name());

        // A tool holds its absolute path, which on a lasting runner depends on the runner and its slot.
        let place = match self.pipeline.cache_policy {
            CachePolicy::Always => "-$CI_RUNNER_ID-$CI_CONCURRENT_PROJECT_ID",
            CachePolicy::Never | CachePolicy::WhereStateIsLost => "",
        };

        if wanted.tools {
            let inputs = [
                self.location.path(),
                self.location.in_folder(PRE_COMMIT_FILE),
            ];
            let key = Table::default()
                .with("files", Vec::from(inputs))
                .with("prefix", format!("tools-{instance}{place}"));
            caches.push(
                Table::default()
                    .with("key", key)
                    .with("paths", folders.tools),
            );
        }
        if wanted.builds {
            let cache = Table::default()
                .with("key", format!("builds-{instance}"))
                .with("paths", folders.builds)
                .with("when", "always");
            caches.push(cache);
        }
        caches
    }
}

/// Caches xtask only if it is built from source.
fn cache_of_xtask(install: &Install, os: Os) -> Option<Table> {
    let name = format!("xtask-{}", os.name());

    match install {
        Install::OnPath => None,
        Install::CargoAlias(alias) => {
            let key = Table::default()
                .with("files", vec![alias.lock_file.as_str()])
                .with("prefix", name);
            Some(
                Table::default()
                    .with("key", key)
                    .with("paths", vec![literal(&alias.build_folder)]),
            )
        }
        Install::Pinned(each) => {
            let PinnedXtask::Build { key_part, .. } = each.get(&os)? else {
                return None;
            };
            let cache = Table::default()
                .with("key", format!("{name}-{key_part}"))
                .with("paths", vec![format!("{TEMP_FOLDER}/xtask")]);
            Some(cache)
        }
    }
}

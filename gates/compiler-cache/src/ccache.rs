//! ccache: a lasting folder, which travels through the remote store as packs.

use std::path::PathBuf;

use super::launcher::{Statistics, Variables};
use super::packs::Packs;
use gates_config::eval::Scope;
use gates_exec::remote::Remote;
use gates_exec::step::{Context, Failure};
use gates_host::process::Command;
use gates_host::store::InUse;
use gates_host::{Os, files, hash};

pub(super) struct Ccache {
    packs: Packs,
    log: PathBuf,
    _in_use: InUse,
}

/// Inherited, each of these could change what is built.
const RISKY_SETTINGS: [&str; 5] = [
    "CCACHE_BASEDIR",
    "CCACHE_NOHASHDIR",
    "CCACHE_SLOPPINESS",
    "CCACHE_DIRECT",
    "CCACHE_DEPEND",
];

/// A hit for a compiler in MSVC's style would tell Ninja of the other checkout's headers, or of none.
fn shares_across_checkouts(context: &Context) -> bool {
    let config = &context.scope.config;
    if !config.cache.across_checkouts {
        return false;
    }

    let mut named = ["CC", "CXX"]
        .into_iter()
        .filter_map(|name| context.env.text(name))
        .chain([config.source.text.as_str()]);
    let has_cl = Os::HERE == Os::Windows
        && (config.tools.get("msvc").is_some() || context.command("cl").is_ok());
    let may_be_msvc = has_cl || named.any(|text| text.contains("clang-cl"));
    if may_be_msvc {
        context.events.warn("`across-checkouts` is left off, since with cl or clang-cl it could hide a changed header");
    }
    !may_be_msvc
}

/// Each remote has a folder of its own, so that one project's objects never go to another's bucket.
fn folder_name(scope: &Scope) -> String {
    let Some(remote) = &scope.config.cache.remote else {
        return "ccache".to_owned();
    };
    let text = |key| scope.optional_text(key).ok().flatten().unwrap_or_default();
    format!(
        "ccache-{}",
        &hash::of_texts([text(Some(&remote.bucket)), text(remote.prefix.as_ref())])[..16]
    )
}

impl Ccache {
    pub fn start(
        context: &Context,
        mut command: Command,
        most_bytes: u64,
        remote: &Remote,
    ) -> Result<(Ccache, Variables), Failure> {
        let folder = context.home.compiler().join(folder_name(context.scope));
        let in_use = InUse::share(&folder, context.cancel())?;
        files::create_dir_all(&folder)?;
        let log = context.temp_file(".statistics", b"")?;
        let mut variables = vec![
            ("CCACHE_DIR", files::slashed(&folder)),
            ("CCACHE_MAXSIZE", format!("{}Ki", most_bytes >> 10)),
            ("CCACHE_STATSLOG", files::slashed(&log)),
            // Its direct mode misses a new header that shadows another.
            ("CCACHE_NODIRECT", "1".to_owned()),
        ];
        variables.extend(RISKY_SETTINGS.map(|name| (name, String::new())));
        if shares_across_checkouts(context) {
            variables.push((
                "CCACHE_BASEDIR",
                context.root().to_string_lossy().into_owned(),
            ));
            variables.push(("CCACHE_NOHASHDIR", "1".to_owned()));
        }

        for (name, value) in &variables {
            command.env.set_or_remove(name, value);
        }

        let packs = Packs { folder, most_bytes };
        if remote.with(context.cancel(), |store| packs.restore(context, store)) == Some(true) {
            // ccache has not counted the new files, and so would not keep to its size.
            context.run_quietly(&command.arg("--cleanup"))?;
        }

        Ok((
            Ccache {
                packs,
                log,
                _in_use: in_use,
            },
            variables
                .into_iter()
                .map(|(name, value)| (name.to_owned(), value))
                .collect(),
        ))
    }

    pub fn folder(&self) -> &std::path::Path {
        &self.packs.folder
    }

    pub fn share(&self, context: &Context, remote: &Remote) {
        remote.with(context.cancel(), |store| {
            if store.writable {
                self.packs.save(context, store)
            } else {
                Ok(())
            }
        });
    }

    pub fn statistics(&self) -> Statistics {
        let mut statistics = Statistics::default();
        let log = format!(
            "\n{}",
            String::from_utf8_lossy(&std::fs::read(&self.log).unwrap_or_default())
        );

        // Each call is a line that starts with `#`, and then the counters that it moved.
        for call in log.split("\n#").skip(1) {
            let has = |wanted: &str| call.lines().skip(1).any(|counter| counter.trim() == wanted);
            if has("direct_cache_hit") || has("preprocessed_cache_hit") {
                statistics.hits += 1;
            } else if has("cache_miss") {
                statistics.misses += 1;
            } else {
                statistics.uncacheable += 1;
            }
        }
        statistics
    }
}

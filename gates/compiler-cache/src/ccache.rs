//! ccache: a lasting folder, which travels through the remote store as packs.

use std::path::{Path, PathBuf};

use gates_config::Templated;
use gates_config::eval::Scope;
use gates_exec::remote::Remote;
use gates_exec::step::{Context, Failure};
use gates_host::process::Command;
use gates_host::store::InUse;
use gates_host::{Os, files, hash, text};
use tracing::debug;

use crate::packs::Packs;
use crate::statistics::Statistics;
use crate::variables::{self, Variables, set, unset};

/// Inherited, each of these could change what is built.
const RISKY_SETTINGS: [&str; 6] = [
    "CCACHE_BASEDIR",
    "CCACHE_NOHASHDIR",
    "CCACHE_SLOPPINESS",
    "CCACHE_NOCPP2",
    "CCACHE_HARDLINK",
    "CCACHE_DEPEND",
];

/// A ccache folder that this run uses.
pub(crate) struct Ccache {
    packs: Packs,
    /// Where ccache notes the outcome of each of this run's compiles.
    statistics_log: PathBuf,
    _in_use: InUse,
}

impl Ccache {
    /// Fills the folder from the remote store, and returns the variables that lead steps to it.
    pub fn start(
        context: &Context,
        mut command: Command,
        most_bytes: u64,
        remote: &Remote,
    ) -> Result<(Ccache, Variables), Failure> {
        let folder = context.home.compiler().join(folder_name(context.scope));
        debug!("ccache keeps its files in {}", folder.display());
        let in_use = InUse::share(&folder, context.cancel())?;
        files::create_dir_all(&folder)?;

        let statistics_log = context.temp_file(".statistics", b"")?;
        let mut variables = vec![
            set("CCACHE_DIR", files::slashed(&folder)),
            set("CCACHE_MAXSIZE", format!("{}Ki", most_bytes >> 10)),
            set("CCACHE_STATSLOG", files::slashed(&statistics_log)),
        ];
        variables.extend(RISKY_SETTINGS.map(unset));
        if shares_across_checkouts(context) {
            variables.push(set("CCACHE_BASEDIR", context.root().to_string_lossy()));
            variables.push(set("CCACHE_NOHASHDIR", "1"));
        }

        let packs = Packs { folder, most_bytes };
        let has_grown = remote.with(context.cancel(), |store| packs.restore(context, store));
        if has_grown == Some(true) {
            // ccache has not counted the new files, and so would not keep to its size.
            variables::apply(&variables, &mut command.env);
            context.run_quietly(&command.arg("--cleanup"))?;
        }

        let ccache = Ccache {
            packs,
            statistics_log,
            _in_use: in_use,
        };
        Ok((ccache, variables))
    }

    pub fn folder(&self) -> &Path {
        &self.packs.folder
    }

    /// Sends what is new to the remote store.
    pub fn share(&self, context: &Context, remote: &Remote) {
        remote.with(context.cancel(), |store| {
            if !store.writable {
                debug!("ccache's new entries stay here, since the remote store is read-only");
                return Ok(());
            }
            self.packs.save(context, store)
        });
    }

    pub fn statistics(&self) -> Statistics {
        match text::read(&self.statistics_log) {
            Ok(log) => parse_statistics(&log),
            // A step may have emptied the run's `tmp`.
            Err(error) => {
                debug!("ccache's statistics are lost: {error}");
                Statistics::default()
            }
        }
    }
}

/// Each call is a line that starts with `#`, and then a line for each counter that the call moved.
fn parse_statistics(log: &str) -> Statistics {
    let mut statistics = Statistics::default();
    for call in format!("\n{log}").split("\n#").skip(1) {
        let counters: Vec<&str> = call.lines().skip(1).map(str::trim).collect();

        if counters.contains(&"direct_cache_hit") || counters.contains(&"preprocessed_cache_hit") {
            statistics.hits += 1;
        } else if counters.contains(&"cache_miss") || counters.contains(&"recache") {
            statistics.misses += 1;
        } else {
            statistics.uncacheable += 1;
            for reason in counters.iter().filter(|counter| !is_lookup(counter)) {
                *statistics
                    .refusals
                    .entry(reason.replace('_', " "))
                    .or_default() += 1;
            }
        }
    }
    statistics
}

fn is_lookup(counter: &str) -> bool {
    counter.contains("storage") || counter.ends_with("_miss")
}

/// Whether `across-checkouts` is asked for and safe. With a compiler in MSVC's style, a hit would
/// tell Ninja of the other checkout's headers, or of none.
fn shares_across_checkouts(context: &Context) -> bool {
    if !context.scope.config.cache.across_checkouts {
        return false;
    }

    if has_cl(context) || mentions_clang_cl(context) {
        context.events.warn(
            "`across-checkouts` is left off, since with cl or clang-cl it could hide a changed \
             header",
        );
        return false;
    }
    true
}

fn has_cl(context: &Context) -> bool {
    let tools = &context.scope.config.tools;
    Os::HERE == Os::Windows && (tools.get("msvc").is_some() || context.command("cl").is_ok())
}

fn mentions_clang_cl(context: &Context) -> bool {
    let compilers = [context.env.text("CC"), context.env.text("CXX")];
    let config = context.scope.config.files.texts();

    let mut texts = compilers.into_iter().flatten().chain(config);
    texts.any(|text| text.contains("clang-cl"))
}

/// Each remote has a folder of its own, so that one project's objects never go to another's bucket.
fn folder_name(scope: &Scope) -> String {
    let Some(remote) = &scope.config.cache.remote else {
        return "ccache".to_owned();
    };

    let bucket = text_or_empty(scope, Some(&remote.bucket));
    let prefix = text_or_empty(scope, remote.prefix.as_ref());
    format!("ccache-{}", &hash::of_texts([bucket, prefix])[..16])
}

/// A key that cannot be evaluated costs only the remote store, which reports the mistake.
fn text_or_empty(scope: &Scope, key: Option<&Templated>) -> String {
    match scope.optional_text(key) {
        Ok(Some(text)) => text,
        Ok(None) => String::new(),
        Err(_) => {
            debug!("ccache's folder is named without a key of the remote, which has no value");
            String::new()
        }
    }
}

//! What a compiler cache did during a run.

use gates_exec::events::{Event, Events};

/// Fewer uncacheable compiles than this are not worth a warning.
const MANY_UNCACHEABLE: u64 = 10;

/// Counts of compiles.
#[derive(Default)]
pub(crate) struct Statistics {
    pub hits: u64,
    pub misses: u64,
    pub uncacheable: u64,
}

impl Statistics {
    /// Sends the counts, with advice if they show that the cache is of no use.
    pub fn report(&self, name: &'static str, has_compiled: bool, events: &Events) {
        events.send(Event::CompilerCache {
            name,
            hits: self.hits,
            misses: self.misses,
            uncacheable: self.uncacheable,
        });

        let cacheable = self.hits + self.misses;
        if has_compiled && cacheable + self.uncacheable == 0 {
            events.info(format!(
                "{name}: no compile went through it. CMake takes its launcher at a build folder's \
                 first configure, with Ninja or make; other builds need wrap-compilers = true"
            ));
        }

        if self.uncacheable > cacheable && self.uncacheable >= MANY_UNCACHEABLE {
            events.warn(format!(
                "{name} could not cache most compiles; with MSVC use /Z7, not a shared PDB"
            ));
        }
    }
}

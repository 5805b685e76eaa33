//! The compiler caches that xtask can drive.

use std::fmt;

/// Each is shown as its program's name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CacheKind {
    Sccache,
    Ccache,
}

impl CacheKind {
    pub(crate) const ALL: [CacheKind; 2] = [CacheKind::Sccache, CacheKind::Ccache];

    pub(crate) fn name(self) -> &'static str {
        match self {
            CacheKind::Sccache => "sccache",
            CacheKind::Ccache => "ccache",
        }
    }

    pub(crate) fn other(self) -> CacheKind {
        match self {
            CacheKind::Sccache => CacheKind::Ccache,
            CacheKind::Ccache => CacheKind::Sccache,
        }
    }

    /// The variable under which the cache compiles, and replaces its entry.
    pub(crate) fn recache_switch(self) -> &'static str {
        match self {
            CacheKind::Sccache => "SCCACHE_RECACHE",
            CacheKind::Ccache => "CCACHE_RECACHE",
        }
    }

    /// The variable under which the cache gives no hit.
    pub(crate) fn off_switch(self) -> &'static str {
        match self {
            CacheKind::Sccache => self.recache_switch(),
            CacheKind::Ccache => "CCACHE_DISABLE",
        }
    }
}

impl fmt::Display for CacheKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

//! What the verdict cache remembers for a group of native hooks.

use gates_host::store::Cached;
use serde_json::json;

use crate::pre_commit::hook::Hook;

/// A bit for each hook of a group, set if that hook has found the file clean. Hooks beyond the last
/// bit are never cached.
#[derive(Clone, Copy)]
pub(crate) struct CleanVerdicts([u8; 32]);

impl CleanVerdicts {
    pub(crate) const NONE: CleanVerdicts = CleanVerdicts([0; 32]);

    pub(crate) fn contains(&self, hook: usize) -> bool {
        match self.0.get(hook / 8) {
            Some(byte) => byte & (1 << (hook % 8)) != 0,
            None => false,
        }
    }

    pub(crate) fn insert(&mut self, hook: usize) {
        if let Some(byte) = self.0.get_mut(hook / 8) {
            *byte |= 1 << (hook % 8);
        }
    }
}

impl Cached for CleanVerdicts {
    fn to_bytes(&self) -> Option<[u8; 32]> {
        Some(self.0)
    }

    fn from_bytes(bytes: [u8; 32]) -> Option<CleanVerdicts> {
        Some(CleanVerdicts(bytes))
    }
}

/// All that a group's verdict on a file depends on, apart from the file. The order counts, since a
/// hook's bit is its position in the group.
pub(crate) fn cache_key(hooks: &[&Hook]) -> String {
    let mut key = String::new();
    for hook in hooks {
        key += &json!([hook.id(), hook.keys.entry, hook.keys.args()]).to_string();
    }
    key
}

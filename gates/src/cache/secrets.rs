//! All that must be masked for a config.

use super::s3::AccessKeys;
use crate::eval::Scope;
use crate::events::Secrets;

/// The gates' secrets, and the keys of the remote store and of every `upload`.
pub fn all_secrets(scope: &Scope) -> Secrets {
    let config = &scope.config;
    let mut secrets = Secrets::default();
    for (name, value) in scope.secret_bytes() {
        secrets.add(name, value);
    }
    let gates = || config.gate_ids().map(|id| &config.gate(id).value);
    let mut add_keys = |scope: &Scope, access: crate::config::Access| {
        for (name, value) in AccessKeys::find(scope, access.credentials).iter().flat_map(AccessKeys::secret_bytes) {
            secrets.add(name, value);
        }
    };
    for access in config.stores_of(gates()) {
        add_keys(scope, access);
        // `[env]` may name another credentials file, or copy the keys from other variables.
        if let Ok(with_env) = scope.with_env() {
            add_keys(&with_env, access);
        }
    }
    secrets
}

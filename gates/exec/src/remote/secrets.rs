//! All that must be masked for a config.

use super::bucket::find_keys;
use crate::events::Secrets;
use gates_config::eval::Scope;
use gates_host::s3::AccessKeys;

/// The credentials, and the settings of a store that are kept secret.
pub fn all_secrets(scope: &Scope) -> Secrets {
    let mut secrets = credentials(scope);
    for (name, value) in scope.secret_bytes() {
        secrets.add(name, value);
    }
    for (name, value) in scope.env().ci_secrets() {
        secrets.add(name, value.as_encoded_bytes());
    }
    secrets
}

/// What no stored file may hold: the gates' secrets, and the keys of the remote store and of every `upload`.
/// A bucket's name is not among them, since it is often a word that any build holds.
pub fn credentials(scope: &Scope) -> Secrets {
    let config = &scope.config;
    let gates = || config.gate_ids().map(|id| &config.gate(id).value);
    let mut secrets = Secrets::default();
    for (name, value) in scope.secret_bytes() {
        if gates()
            .flat_map(|gate| &gate.secrets)
            .any(|declared| declared.value == name)
        {
            secrets.add(name, value);
        }
    }

    let mut add_keys = |scope: &Scope, access: gates_config::Access| {
        for (name, value) in find_keys(scope, access.credentials)
            .iter()
            .flat_map(AccessKeys::secret_bytes)
        {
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

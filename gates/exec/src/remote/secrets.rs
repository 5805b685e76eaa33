//! All that must be masked for a config.

use gates_config::eval::Scope;
use gates_config::{Access, Gate};

use super::bucket::find_keys;
use crate::events::Secrets;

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

/// What no stored file may hold: the gates' secrets, the keys of the remote store and of every
/// `upload`, and the credentials among the other variables. A bucket's name is not among them, since
/// it is often a word that any build holds.
pub fn credentials(scope: &Scope) -> Secrets {
    let mut secrets = Secrets::default();
    for (name, value) in scope.secret_bytes() {
        let mut declared = gates(scope).flat_map(|gate| &gate.secrets);
        if declared.any(|secret| secret.value == name) {
            secrets.add_credential(name, value);
        }
    }

    for access in scope.config.stores_of(gates(scope)) {
        add_keys(&mut secrets, scope, access);

        // `[env]` may name another credentials file, or copy the keys from other variables. A
        // mistake in it is the plan's to report.
        if let Ok(with_env) = scope.with_env() {
            add_keys(&mut secrets, &with_env, access);
        }
    }

    let env = scope.inherited_env();
    secrets.add_recognised(&env);
    for name in &scope.config.shipped_secrets {
        if let Some(value) = env.get(name) {
            secrets.allow_in_files(value.as_encoded_bytes());
        }
    }
    secrets
}

fn gates(scope: &Scope) -> impl Iterator<Item = &Gate> {
    let config = &scope.config;
    config.gate_ids().map(|id| &config.gate(id).value)
}

fn add_keys(secrets: &mut Secrets, scope: &Scope, access: Access) {
    // Keys that are not set need no mask.
    if let Ok(keys) = find_keys(scope, access.credentials) {
        secrets.add_access_keys(&keys);
    }
}

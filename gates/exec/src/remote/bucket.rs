//! The bucket and the keys that a config names.

use crate::step::Failure;
use gates_config::eval::Scope;
use gates_config::{Access, Addressing, Credentials};
use gates_host::s3::{self, AccessKeys, Bucket, KEY_VARIABLES, Profile};

pub fn configured_bucket(scope: &Scope, name: String, access: Access) -> Result<Bucket, Failure> {
    let env = scope.inherited_env();
    let profile = Profile::of(&env);
    let region = scope
        .optional_text(access.region)?
        .or_else(|| profile.region());
    let region = region.unwrap_or_else(|| "us-east-1".to_owned());

    // An endpoint that came out empty must not mean Amazon, who would then be sent the keys' id.
    let endpoint = scope
        .optional_text(access.endpoint)?
        .or_else(|| profile.endpoint());
    if endpoint
        .as_ref()
        .is_some_and(|endpoint| endpoint.trim().is_empty())
    {
        return Err(Failure::CannotStart(
            "its `endpoint` came out empty".to_owned(),
        ));
    }

    let addressing = access.addressing.map(|addressing| match addressing {
        Addressing::Path => s3::Addressing::Path,
        Addressing::VirtualHost => s3::Addressing::VirtualHost,
    });
    let keys = find_keys(scope, access.credentials).map_err(Failure::CannotStart)?;
    Ok(Bucket::new(name, endpoint, region, addressing, keys).with_proxy_from(env))
}

/// The error says which variables are missing.
pub(super) fn find_keys(scope: &Scope, named: Option<&Credentials>) -> Result<AccessKeys, String> {
    let names = named.map_or(KEY_VARIABLES, |named| {
        [
            named.id.as_str(),
            named.secret.as_str(),
            named.token.as_ref().map_or("", |token| token),
        ]
    });

    let mut keys = AccessKeys::from_variables(names, |name| variable_or_secret(scope, name));
    if keys.is_none() && named.is_none() {
        keys = AccessKeys::from_profile(scope.env());
    }

    keys.ok_or_else(|| format!("{} and {} are not set", names[0], names[1]))
}

/// A gate may list a key as its secret, which takes it out of the environment.
fn variable_or_secret(scope: &Scope, name: &str) -> Option<String> {
    let value = scope
        .env()
        .text(name)
        .or_else(|| scope.secrets().get(name)?.to_str())?;
    Some(value.trim().to_owned())
}

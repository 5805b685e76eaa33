//! The bucket and the keys that a config names.

use std::io;

use gates_config::eval::Scope;
use gates_config::{Access, Addressing, Credentials};
use gates_host::process::Owner;
use gates_host::s3::{self, AccessKeys, Bucket, CredentialProcess, KEY_VARIABLES, Profile};

use crate::events::{Events, Secrets};
use crate::step::Failure;

const DEFAULT_REGION: &str = "us-east-1";

#[derive(Debug, thiserror::Error)]
pub(super) enum BucketError {
    #[error("its `endpoint` came out empty")]
    EmptyEndpoint,
    /// With the names of the two variables.
    #[error("{id} and {secret} are not set")]
    NoKeys { id: String, secret: String },
}

impl From<BucketError> for Failure {
    fn from(error: BucketError) -> Failure {
        Failure::cannot_start(error)
    }
}

/// The bucket `name`, reached as `access` says, or else as the user's AWS profile does.
pub fn configured_bucket(
    scope: &Scope,
    name: String,
    access: Access,
    events: &Events,
    owner: &Owner,
) -> Result<Bucket, Failure> {
    let env = scope.inherited_env();
    let profile = Profile::of(&env);
    let region = scope
        .optional_text(access.region)?
        .or_else(|| profile.region())
        .unwrap_or_else(|| DEFAULT_REGION.to_owned());
    let endpoint = scope
        .optional_text(access.endpoint)?
        .or_else(|| profile.endpoint());

    // An endpoint that came out empty must not mean Amazon, who would then be sent the keys' id.
    if let Some(endpoint) = &endpoint
        && endpoint.trim().is_empty()
    {
        return Err(BucketError::EmptyEndpoint.into());
    }

    let addressing = access.addressing.map(|addressing| match addressing {
        Addressing::Path => s3::Addressing::Path,
        Addressing::VirtualHost => s3::Addressing::VirtualHost,
    });

    let found = find_keys(scope, access.credentials);
    if found.is_err()
        && access.credentials.is_none()
        && let Some(process) = CredentialProcess::of_profile(scope.env(), scope.root())
    {
        let source = masked_keys_from(process, events.clone(), owner.clone());
        let keys = source().map_err(Failure::cannot_start)?;
        let bucket = Bucket::new(name, endpoint, region, addressing, keys);
        return Ok(bucket.with_env(env).with_renewal(source));
    }

    Ok(Bucket::new(name, endpoint, region, addressing, found?).with_env(env))
}

/// These keys are not known at the start of a run, so they are masked as they come.
fn masked_keys_from(
    process: CredentialProcess,
    events: Events,
    owner: Owner,
) -> impl Fn() -> io::Result<AccessKeys> {
    move || {
        let keys = process.run(&owner)?;

        let mut secrets = Secrets::default();
        secrets.add_access_keys(&keys);
        events.add_secrets(&secrets);
        Ok(keys)
    }
}

/// The keys in the variables that the config names. If it names none, those in AWS's usual
/// variables, or else in the user's profile.
pub(super) fn find_keys(
    scope: &Scope,
    named: Option<&Credentials>,
) -> Result<AccessKeys, BucketError> {
    let names = match named {
        Some(named) => {
            let token = named.token.as_ref().map_or("", |token| token);
            [named.id.as_str(), named.secret.as_str(), token]
        }
        None => KEY_VARIABLES,
    };

    let mut keys = AccessKeys::from_variables(names, |name| variable_or_secret(scope, name));
    if keys.is_none() && named.is_none() {
        keys = AccessKeys::from_profile(scope.env());
    }

    let [id, secret, _] = names;
    keys.ok_or_else(|| BucketError::NoKeys {
        id: id.to_owned(),
        secret: secret.to_owned(),
    })
}

/// A gate may list a key as its secret, which takes the key out of the environment.
fn variable_or_secret(scope: &Scope, name: &str) -> Option<String> {
    let value = match scope.env().text(name) {
        Some(value) => value,
        None => scope.secrets().get(name)?.to_str()?,
    };
    Some(value.trim().to_owned())
}

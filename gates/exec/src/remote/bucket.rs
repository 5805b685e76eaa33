//! The bucket and the keys that a config names.

use gates_config::eval::Scope;
use gates_config::{Access, Addressing, Credentials};
use gates_host::s3::{self, AccessKeys, Bucket, KEY_VARIABLES, Profile};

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
pub fn configured_bucket(scope: &Scope, name: String, access: Access) -> Result<Bucket, Failure> {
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
    let keys = find_keys(scope, access.credentials)?;
    Ok(Bucket::new(name, endpoint, region, addressing, keys).with_proxy_from(env))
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

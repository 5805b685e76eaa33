//! S3 keys: from variables, or else from the profile. Never from a metadata address.

use super::profile::Profile;
use crate::env::Env;

/// The usual variables of the id, the secret key and the session token.
pub const KEY_VARIABLES: [&str; 3] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
];

/// What requests are signed with.
#[derive(Clone, PartialEq)]
pub struct AccessKeys {
    pub id: String,
    pub secret: String,
    pub token: Option<String>,
    /// The variables that the three came from, or would have.
    names: Vec<String>,
}

impl AccessKeys {
    pub fn new(id: &str, secret: &str, token: Option<&str>) -> AccessKeys {
        AccessKeys {
            id: id.to_owned(),
            secret: secret.to_owned(),
            token: token.map(str::to_owned),
            names: KEY_VARIABLES.map(str::to_owned).to_vec(),
        }
    }

    /// `names` are the variables of the id, the secret key and the token.
    pub fn from_variables(
        names: [&str; 3],
        value_of: impl FnMut(&str) -> Option<String>,
    ) -> Option<AccessKeys> {
        let [id, secret, token] = names.map(value_of);
        Some(AccessKeys {
            id: id?,
            secret: secret?,
            token,
            names: names.map(str::to_owned).to_vec(),
        })
    }

    /// The keys in `~/.aws`, if the profile has any.
    pub fn from_profile(env: &Env) -> Option<AccessKeys> {
        let mut settings = Profile::of(env).settings();
        AccessKeys::from_variables(KEY_VARIABLES, |name| settings.remove(&name.to_lowercase()))
    }

    /// The names and values to mask.
    pub fn secret_bytes(&self) -> impl Iterator<Item = (&str, &[u8])> {
        let values = [&self.id, &self.secret].into_iter().chain(&self.token);
        self.names
            .iter()
            .zip(values)
            .map(|(name, value)| (name.as_str(), value.as_bytes()))
    }
}

//! S3 keys: from variables, or else from the profile. Never from a metadata address.

use super::profile::Profile;
use crate::config::Credentials;
use crate::eval::Scope;

const USUAL: [&str; 3] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
];

#[derive(Clone)]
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
            names: USUAL.map(str::to_owned).to_vec(),
        }
    }

    /// The error says which variables are missing.
    pub fn find(scope: &Scope, named: Option<&Credentials>) -> Result<AccessKeys, String> {
        // A gate may list one of them as its secret, which takes it out of the environment.
        let variable = |name: &str| {
            scope
                .env()
                .text(name)
                .or_else(|| scope.secrets().get(name)?.to_str())
                .map(|value| value.trim().to_owned())
        };
        let names = named.map_or(USUAL, |named| {
            [
                named.id.as_str(),
                named.secret.as_str(),
                named.token.as_ref().map_or("", |token| token),
            ]
        });
        let from = |[id, secret, token]: [Option<String>; 3]| {
            Some(AccessKeys {
                id: id?,
                secret: secret?,
                token,
                names: names.map(str::to_owned).to_vec(),
            })
        };
        let mut keys = from(names.map(variable));
        if keys.is_none() && named.is_none() {
            let mut settings = Profile::of(scope.env()).settings();
            keys = from(USUAL.map(|name| settings.remove(&name.to_lowercase())));
        }
        keys.ok_or_else(|| format!("{} and {} are not set", names[0], names[1]))
    }

    /// The names and values to mask.
    pub fn secret_bytes(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.names.iter().map(String::as_str).zip(
            [&self.id, &self.secret]
                .into_iter()
                .chain(&self.token)
                .map(String::as_bytes),
        )
    }
}

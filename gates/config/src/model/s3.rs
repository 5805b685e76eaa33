//! How to reach an S3 store.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Spanned, Templated};

/// How to reach an S3 store: the keys that `cache.remote` and `upload` share.
#[derive(Clone, Copy)]
pub struct Access<'a> {
    pub endpoint: Option<&'a Templated>,
    pub region: Option<&'a Templated>,
    pub credentials: Option<&'a Credentials>,
    pub addressing: Option<Addressing>,
}

/// Names of environment variables, never the keys themselves.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Credentials {
    /// The variable that holds the access key's id.
    pub id: Spanned<String>,
    /// The variable that holds the secret key.
    pub secret: Spanned<String>,
    /// The variable that holds a session token.
    pub token: Option<Spanned<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Addressing {
    Path,
    VirtualHost,
}

//! `[cache]` and `[cache.remote]`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Access, Action, Addressing, Condition, Config, Credentials, Gate, Map, Shape, Spanned, Templated};

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Cache {
    /// "sccache", "ccache", "auto" for the first of these that is there, or "none". By default "none".
    pub compiler: Option<Templated>,
    /// With `false`, or a condition that fails, nvcc does not go through the compiler cache.
    pub cuda: Option<Condition>,
    /// With `true`, ccache also gives hits between folders, and `__FILE__` becomes a relative path.
    pub across_checkouts: bool,
    /// The most that the compiler cache keeps here. By default "10G".
    pub max_size: Option<Templated>,
    /// The most that gate results take here. By default "10G".
    pub results_size: Option<Templated>,
    /// Variables that hand steps a lasting folder, each with the folder's name.
    pub dirs: Map<Spanned<String>>,
    /// An S3 bucket that machines share. When it cannot be used, the run goes on with the local cache.
    pub remote: Option<Spanned<RemoteKeys>>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Remote")]
pub struct RemoteKeys {
    /// The bucket's name.
    pub bucket: Templated,
    /// The server, such as "http://minio.example:9000". By default, Amazon's.
    pub endpoint: Option<Templated>,
    /// By default AWS_REGION, or else "us-east-1".
    pub region: Option<Templated>,
    /// What the names of this project's objects start with.
    pub prefix: Option<Templated>,
    /// A condition. Without it, the store is only read.
    pub write: Option<Condition>,
    /// The variables that hold the keys.
    pub credentials: Option<Credentials>,
    /// Where the bucket's name goes. By default in the path, and for Amazon in the host.
    pub addressing: Option<Addressing>,
}

pub const COMPILER_CACHES: &[&str] = &["sccache", "ccache", "auto", "none"];

impl Cache {
    pub(crate) fn values(&self) -> Vec<(&Templated, Shape)> {
        let own = [
            (&self.compiler, Shape::OneOf(COMPILER_CACHES)),
            (&self.max_size, Shape::Size),
            (&self.results_size, Shape::Size),
        ];
        let remote = self.remote.iter().flat_map(|remote| {
            [Some(&remote.bucket), remote.endpoint.as_ref(), remote.region.as_ref(), remote.prefix.as_ref()]
        });
        own.into_iter()
            .filter_map(|(value, shape)| Some((value.as_ref()?, shape)))
            .chain(remote.flatten().map(|value| (value, Shape::Text)))
            .collect()
    }

    pub(crate) fn conditions(&self) -> impl Iterator<Item = &Condition> {
        self.cuda.iter().chain(self.remote.iter().flat_map(|remote| &remote.write))
    }
}

impl RemoteKeys {
    pub fn access(&self) -> Access<'_> {
        Access {
            endpoint: self.endpoint.as_ref(),
            region: self.region.as_ref(),
            credentials: self.credentials.as_ref(),
            addressing: self.addressing,
        }
    }
}

impl Config {
    /// The stores that some gates reach: the remote cache, and those of their uploads.
    pub fn stores_of<'a>(&'a self, gates: impl IntoIterator<Item = &'a Gate>) -> impl Iterator<Item = Access<'a>> {
        let uploads = gates.into_iter().flat_map(Gate::all_steps).filter_map(|step| match &step.action {
            Action::Upload(upload) => Some(upload.access()),
            _ => None,
        });
        self.cache.remote.iter().map(|remote| remote.access()).chain(uploads)
    }
}

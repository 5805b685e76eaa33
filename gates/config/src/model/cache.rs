//! `[cache]`, `[cache.remote]` and `[cache.dist]`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::Effect::{ChangesBuild, LeavesBuild};
use super::{
    Access, Action, Addressing, Cell, Condition, Config, Credentials, Evaluated, Gate, Key, Keys,
    Map, Shape, Span, Spanned, Templated,
};
use crate::syntax::expr::Expr;

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Cache {
    /// "sccache", "ccache", "auto" for the better of those that are there or else sccache from PyPI, or "none". By default "none", and "auto" with [cache.dist].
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
    /// An sccache-dist cluster. When it cannot be used, the compiles run here.
    pub dist: Option<Spanned<Dist>>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Dist {
    /// The scheduler's address, such as "https://dist.example". With an empty one, no cluster is used.
    pub scheduler: Templated,
    /// The name of the variable that holds the client's token. That declares it as a secret, which no gate gets.
    pub token: Option<Spanned<String>>,
    /// The value of `jobs` while the cluster answers.
    pub jobs: Option<Templated>,
}

impl Dist {
    /// The declaration of each key.
    pub fn keys(&self) -> Keys<'_> {
        let Self {
            scheduler,
            token: _,
            jobs,
        } = self;

        Keys(vec![
            Key::templates("scheduler", [scheduler], Shape::Text, LeavesBuild),
            Key::plain("token", LeavesBuild),
            Key::templates("jobs", jobs, Shape::Count, LeavesBuild),
        ])
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Remote")]
pub struct RemoteKeys {
    /// The bucket's name.
    pub bucket: Templated,
    /// The server, such as "http://minio.example:9000". By default AWS_ENDPOINT_URL_S3, AWS_ENDPOINT_URL or the profile's, or else Amazon's.
    pub endpoint: Option<Templated>,
    /// By default AWS_REGION or the profile's, or else "us-east-1".
    pub region: Option<Templated>,
    /// What the names of this project's objects start with. It may use `cell` and `matrix`.
    pub prefix: Option<Templated>,
    /// A condition. Without it, the store is only read.
    pub write: Option<Condition>,
    /// The variables that hold the keys.
    pub credentials: Option<Credentials>,
    /// Where the bucket's name goes. By default in the path, and for Amazon in the host.
    pub addressing: Option<Addressing>,
}

/// The values of `cache.compiler`.
pub const COMPILER_CACHES: &[&str] = &["sccache", "ccache", "auto", "none"];

impl Cache {
    /// The declaration of each key.
    pub fn keys(&self) -> Keys<'_> {
        let Self {
            compiler,
            cuda,
            across_checkouts: _,
            max_size,
            results_size,
            dirs: _,
            remote,
            dist,
        } = self;

        Keys(vec![
            Key::templates(
                "compiler",
                compiler,
                Shape::OneOf(COMPILER_CACHES),
                ChangesBuild,
            ),
            Key::condition("cuda", cuda, ChangesBuild),
            Key::plain("across-checkouts", ChangesBuild),
            Key::templates("max-size", max_size, Shape::Size, LeavesBuild),
            Key::templates("results-size", results_size, Shape::Size, LeavesBuild),
            Key::plain("dirs", ChangesBuild),
            Key::tables(
                "remote",
                remote.iter().map(|remote| remote.keys()),
                LeavesBuild,
            )
            .evaluated(Evaluated::ToReachTheStore),
            Key::tables("dist", dist.iter().map(|dist| dist.keys()), LeavesBuild),
        ])
    }

    /// The variable that holds the token for the cluster.
    pub fn dist_token(&self) -> Option<&str> {
        Some(self.dist.as_ref()?.token.as_ref()?.as_str())
    }
}

impl RemoteKeys {
    /// The declaration of each key.
    pub fn keys(&self) -> Keys<'_> {
        let Self {
            bucket,
            endpoint,
            region,
            prefix,
            write,
            credentials: _,
            addressing: _,
        } = self;

        Keys(vec![
            Key::templates("bucket", [bucket], Shape::Text, LeavesBuild),
            Key::templates("endpoint", endpoint, Shape::Text, LeavesBuild),
            Key::templates("region", region, Shape::Text, LeavesBuild),
            Key::templates("prefix", prefix, Shape::Text, LeavesBuild),
            Key::condition("write", write, LeavesBuild),
            Key::plain("credentials", LeavesBuild),
            Key::plain("addressing", LeavesBuild),
        ])
    }

    /// The templated values that say where the store is.
    pub fn values(&self) -> impl Iterator<Item = &Templated> {
        self.keys().values().into_iter().map(|given| given.value)
    }

    /// The expressions in all its keys.
    pub fn exprs(&self) -> Vec<(&Expr, &Span)> {
        self.keys().exprs()
    }

    /// The secrets that its values name. That declares them, but gives them to no gate.
    pub fn secret_names(&self) -> impl Iterator<Item = &str> {
        self.values()
            .flat_map(Templated::exprs)
            .flat_map(|(expr, _)| expr.names())
            .filter_map(|name| name.strip_prefix("secrets.")?.split('.').next())
    }

    /// How to reach the store.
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
    /// Whether each cell has a place of its own in the remote store.
    pub fn has_remote_for_each_cell(&self) -> bool {
        self.remote_needs_missing_axis(None)
    }

    /// Whether the remote store's keys read more of the matrix than this cell has.
    pub fn remote_needs_missing_axis(&self, cell: Option<&Cell>) -> bool {
        let exprs = self.cache.remote.iter().flat_map(|remote| remote.exprs());
        self.needs_missing_axis(cell, exprs)
    }

    /// The stores that some gates reach: the remote cache, and those of their uploads.
    pub fn stores_of<'a>(
        &'a self,
        gates: impl IntoIterator<Item = &'a Gate>,
    ) -> impl Iterator<Item = Access<'a>> {
        let uploads = gates
            .into_iter()
            .flat_map(Gate::all_steps)
            .filter_map(|step| match &step.action {
                Action::Upload(upload) => Some(upload.access()),
                _ => None,
            });

        let remote = self.cache.remote.iter().map(|remote| remote.access());
        remote.chain(uploads)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_prefix_follows_the_cell_through_its_toolkit() {
        let config = crate::eval::testing::config(
            "matrix.axes.cuda = ['12.4', '12.6']\ntools.cuda = '{{ matrix.cuda }}'\n\
             cache.remote = { bucket = 'b', prefix = '{{ cuda.version }}' }\ngate = [{ name = 'g' }]",
        );
        assert!(config.has_remote_for_each_cell());
    }
}

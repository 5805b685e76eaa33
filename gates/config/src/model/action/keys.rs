//! The keys of each action.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::model::Effect::ChangesBuild;
use crate::model::{
    Access, Addressing, Credentials, Key, Keys, Node, Problem, Shape, Span, Templated,
};
use crate::syntax::template::Piece;

/// What the rest of the config needs to know about an action's keys.
pub(super) trait ActionKeys {
    /// The declaration of each key, in the order in which a step's description shows them.
    fn keys(&self) -> Keys<'_>;

    /// Rules beyond the shapes of the values. `span` is that of the whole table.
    fn check(&self, _span: &Span) -> Result<(), Problem> {
        Ok(())
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(
    deny_unknown_fields,
    expecting = "a table such as { from = \"a\", into = \"b\" }"
)]
pub struct Copy {
    /// A path, a glob or a list of them. One that matches nothing is an error.
    pub from: Templated,
    /// The folder to copy into. It is created.
    pub into: Option<Templated>,
    /// The new path of one file.
    pub to: Option<Templated>,
}

impl ActionKeys for Copy {
    fn keys(&self) -> Keys<'_> {
        let Self { from, into, to } = self;

        Keys(vec![
            Key::templates("from", [from], Shape::Texts, ChangesBuild),
            Key::templates("into", into, Shape::Text, ChangesBuild),
            Key::templates("to", to, Shape::Text, ChangesBuild),
        ])
    }

    fn check(&self, span: &Span) -> Result<(), Problem> {
        if self.into.is_some() == self.to.is_some() {
            let hint = "`into` names a folder; `to` renames one file";
            return Err(Problem::new(
                span,
                "`copy` takes either `into` or `to`",
                hint,
            ));
        }

        Ok(())
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(
    deny_unknown_fields,
    rename_all = "kebab-case",
    expecting = "a table such as { from = \"stage\", to = \"dist/a.tar.gz\" }"
)]
pub struct Archive {
    /// The folder to pack. Its name is the archive's top folder.
    pub from: Templated,
    /// The archive to write: .tar.gz, .tar.zst or .zip.
    pub to: Templated,
    /// Names or globs of links that may lead to what the folder lacks.
    pub allow_dangling: Option<Templated>,
}

impl ActionKeys for Archive {
    fn keys(&self) -> Keys<'_> {
        let Self {
            from,
            to,
            allow_dangling,
        } = self;

        Keys(vec![
            Key::templates("from", [from], Shape::Text, ChangesBuild),
            Key::templates("to", [to], Shape::Text, ChangesBuild),
            Key::templates("allow-dangling", allow_dangling, Shape::Texts, ChangesBuild),
        ])
    }

    fn check(&self, _span: &Span) -> Result<(), Problem> {
        let Node::Text(name) = &self.to.node else {
            return Ok(());
        };
        let Some(Piece::Text(last)) = name.0.last() else {
            return Ok(());
        };

        // After an expression, the text may be only the tail of the ending.
        let has_whole_ending = name.0.len() == 1 || last.contains(".tar.") || last.ends_with(".7z");
        if has_whole_ending && ArchiveFormat::of(last).is_none() {
            return Err(Problem::new(
                &self.to.span,
                "this name is of no known archive format",
                ArchiveFormat::HINT,
            ));
        }

        Ok(())
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as { dir = \"stage\" }")]
pub struct Bundle {
    /// The folder whose programs and libraries are read, and into which what they need is copied.
    pub dir: Templated,
    /// The folder inside `dir` that gets the libraries. By default, where each binary's run path points.
    pub into: Option<Templated>,
    /// Folders to look in, before the CUDA toolkit's and the system's.
    pub search: Option<Templated>,
    /// Libraries that are loaded at run time: names, globs or paths.
    pub also: Option<Templated>,
    /// Names or globs of libraries that users bring themselves.
    pub exclude: Option<Templated>,
}

impl ActionKeys for Bundle {
    fn keys(&self) -> Keys<'_> {
        let Self {
            dir,
            into,
            search,
            also,
            exclude,
        } = self;

        Keys(vec![
            Key::templates("dir", [dir], Shape::Text, ChangesBuild),
            Key::templates("into", into, Shape::Text, ChangesBuild),
            Key::templates("search", search, Shape::Texts, ChangesBuild),
            Key::templates("also", also, Shape::Texts, ChangesBuild),
            Key::templates("exclude", exclude, Shape::Texts, ChangesBuild),
        ])
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(
    deny_unknown_fields,
    rename_all = "kebab-case",
    expecting = "a table such as { from = \"dist/a.tar.gz\" }"
)]
pub struct Audit {
    /// Folders, archives and wheels: a path, a glob or a list of them. Each is a package by itself.
    pub from: Templated,
    /// The GPU architectures that must have code, as in CMAKE_CUDA_ARCHITECTURES.
    pub archs: Option<Templated>,
    /// The newest glibc that the package may need, such as "2.28".
    pub glibc: Option<Templated>,
    /// The most that it may weigh, such as "500M".
    pub max_size: Option<Templated>,
    /// Names or globs of libraries that users bring themselves.
    pub allow_missing: Option<Templated>,
    /// Names or globs of symbols that come from outside, as from the program that loads a plugin.
    pub allow_undefined: Option<Templated>,
    /// Names or globs of links that may lead to what the package lacks.
    pub allow_dangling: Option<Templated>,
    /// Names or globs of binaries that are meant for only some of `archs`.
    pub allow_fewer_archs: Option<Templated>,
    /// Names or globs of libraries that may ask for an executable stack.
    pub allow_executable_stack: Option<Templated>,
}

impl ActionKeys for Audit {
    fn keys(&self) -> Keys<'_> {
        let Self {
            from,
            archs,
            glibc,
            max_size,
            allow_missing,
            allow_undefined,
            allow_dangling,
            allow_fewer_archs,
            allow_executable_stack,
        } = self;

        Keys(vec![
            Key::templates("from", [from], Shape::Texts, ChangesBuild),
            Key::templates("archs", archs, Shape::Architectures, ChangesBuild),
            Key::templates("glibc", glibc, Shape::VersionNumber, ChangesBuild),
            Key::templates("max-size", max_size, Shape::Size, ChangesBuild),
            Key::templates("allow-missing", allow_missing, Shape::Texts, ChangesBuild),
            Key::templates(
                "allow-undefined",
                allow_undefined,
                Shape::Texts,
                ChangesBuild,
            ),
            Key::templates("allow-dangling", allow_dangling, Shape::Texts, ChangesBuild),
            Key::templates(
                "allow-fewer-archs",
                allow_fewer_archs,
                Shape::Texts,
                ChangesBuild,
            ),
            Key::templates(
                "allow-executable-stack",
                allow_executable_stack,
                Shape::Texts,
                ChangesBuild,
            ),
        ])
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(
    deny_unknown_fields,
    rename_all = "kebab-case",
    expecting = "a table with `from` and `into`"
)]
pub struct Index {
    /// The wheels: a path, a glob or a list of them.
    pub from: Templated,
    /// The index's folder. What it lists already is kept.
    pub into: Templated,
    /// Where the wheels are served. Without it, they are copied beside their page.
    pub base_url: Option<Templated>,
    /// With `true`, one page lists every wheel, for `pip --find-links`.
    #[serde(default)]
    pub flat: bool,
}

impl ActionKeys for Index {
    fn keys(&self) -> Keys<'_> {
        let Self {
            from,
            into,
            base_url,
            flat: _,
        } = self;

        Keys(vec![
            Key::templates("from", [from], Shape::Texts, ChangesBuild),
            Key::templates("into", [into], Shape::Text, ChangesBuild),
            Key::templates("base-url", base_url, Shape::Text, ChangesBuild),
            Key::plain("flat", ChangesBuild),
        ])
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table with `from` and `to`")]
pub struct Upload {
    /// Files and folders: a path, a glob or a list of them.
    pub from: Templated,
    /// "s3://bucket/folder/", or for one file its whole key.
    pub to: Templated,
    /// The server. By default AWS_ENDPOINT_URL_S3, AWS_ENDPOINT_URL or the profile's, or else Amazon's.
    endpoint: Option<Templated>,
    /// By default AWS_REGION or the profile's, or else "us-east-1".
    region: Option<Templated>,
    /// The variables that hold the keys.
    credentials: Option<Credentials>,
    /// Where the bucket's name goes. By default in the path, and for Amazon in the host.
    addressing: Option<Addressing>,
}

impl ActionKeys for Upload {
    fn keys(&self) -> Keys<'_> {
        let Self {
            from,
            to,
            endpoint,
            region,
            credentials: _,
            addressing: _,
        } = self;

        Keys(vec![
            Key::templates("from", [from], Shape::Texts, ChangesBuild),
            Key::templates("to", [to], Shape::Text, ChangesBuild),
            Key::templates("endpoint", endpoint, Shape::Text, ChangesBuild),
            Key::templates("region", region, Shape::Text, ChangesBuild),
            Key::plain("credentials", ChangesBuild),
            Key::plain("addressing", ChangesBuild),
        ])
    }
}

impl Upload {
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

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(
    deny_unknown_fields,
    expecting = "a table with `image`, `from` and `into`"
)]
pub struct Extract {
    /// The container image.
    pub image: Templated,
    /// A path in the image, or a list of them.
    pub from: Templated,
    /// The folder to copy into. It is created.
    pub into: Templated,
}

impl ActionKeys for Extract {
    fn keys(&self) -> Keys<'_> {
        let Self { image, from, into } = self;

        Keys(vec![
            Key::templates("image", [image], Shape::Text, ChangesBuild),
            Key::templates("from", [from], Shape::Texts, ChangesBuild),
            Key::templates("into", [into], Shape::Text, ChangesBuild),
        ])
    }
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PreCommit {
    /// The file to read. By default .pre-commit-config.yaml, here or at the top of the repository.
    pub config: Option<Templated>,
    /// Run just the hooks with these ids or aliases, whatever their stages.
    pub only: Option<Templated>,
    /// Leave out the hooks with these ids or aliases.
    pub skip: Option<Templated>,
}

impl ActionKeys for PreCommit {
    fn keys(&self) -> Keys<'_> {
        let Self { config, only, skip } = self;

        Keys(vec![
            Key::templates("config", config, Shape::Text, ChangesBuild),
            Key::templates("only", only, Shape::Texts, ChangesBuild),
            Key::templates("skip", skip, Shape::Texts, ChangesBuild),
        ])
    }
}

/// A format that the `archive` action writes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ArchiveFormat {
    TarGz,
    TarZst,
    Zip,
}

impl ArchiveFormat {
    /// What to tell a user whose name has no known ending.
    pub const HINT: &str = "end the name with .tar.gz, .tar.zst or .zip";

    /// The format that a file's name ends in.
    pub fn of(name: &str) -> Option<ArchiveFormat> {
        let endings = [
            (".tar.gz", Self::TarGz),
            (".tgz", Self::TarGz),
            (".tar.zst", Self::TarZst),
            (".zip", Self::Zip),
        ];
        let name = name.to_lowercase();

        endings
            .into_iter()
            .find(|(ending, _)| name.ends_with(ending))
            .map(|(_, format)| format)
    }
}

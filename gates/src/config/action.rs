//! The kinds of step, as plain data.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Access, Addressing, At, ByOs, Credentials, Problem, Shape, Templated};
use crate::syntax::command::Script;
use crate::syntax::template::Piece;

#[derive(Debug)]
pub enum Action {
    Run(ByOs<At<Script>>),
    Script { text: ByOs<At<String>>, shell: Templated },
    PreCommit(PreCommit),
    Copy(At<Copy>),
    Archive(At<Archive>),
    Bundle(At<Bundle>),
    Index(At<Index>),
    Upload(At<Upload>),
    Extract(At<Extract>),
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as { from = \"a\", into = \"b\" }")]
pub struct Copy {
    /// A path, a glob or a list of them. One that matches nothing is an error.
    pub from: Templated,
    /// The folder to copy into. It is created.
    pub into: Option<Templated>,
    /// The new path of one file.
    pub to: Option<Templated>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as { from = \"stage\", to = \"dist/a.tar.gz\" }")]
pub struct Archive {
    /// The folder to pack. Its name is the archive's top folder.
    pub from: Templated,
    /// The archive to write: .tar.gz, .tar.zst or .zip.
    pub to: Templated,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as { dir = \"stage\" }")]
pub struct Bundle {
    /// The folder whose programs and libraries are read, and into which what they need is copied.
    pub dir: Templated,
    /// Folders to look in, before the CUDA toolkit's and the system's.
    pub search: Option<Templated>,
    /// Libraries that are loaded at run time: names, globs or paths.
    pub also: Option<Templated>,
    /// Names or globs of libraries that users bring themselves.
    pub exclude: Option<Templated>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case", expecting = "a table with `from` and `into`")]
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

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table with `from` and `to`")]
pub struct Upload {
    /// Files and folders: a path, a glob or a list of them.
    pub from: Templated,
    /// "s3://bucket/folder/", or for one file its whole key.
    pub to: Templated,
    /// The server. By default, Amazon's.
    endpoint: Option<Templated>,
    /// By default AWS_REGION, or else "us-east-1".
    region: Option<Templated>,
    /// The variables that hold the keys.
    credentials: Option<Credentials>,
    /// Where the bucket's name goes. By default in the path, and for Amazon in the host.
    addressing: Option<Addressing>,
}

impl Upload {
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
#[serde(deny_unknown_fields, expecting = "a table with `image`, `from` and `into`")]
pub struct Extract {
    /// The container image.
    pub image: Templated,
    /// A path in the image, or a list of them.
    pub from: Templated,
    /// The folder to copy into. It is created.
    pub into: Templated,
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

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ArchiveFormat {
    TarGz,
    TarZst,
    Zip,
}

impl ArchiveFormat {
    pub(crate) const HINT: &str = "end the name with .tar.gz, .tar.zst or .zip";

    pub fn of(name: &str) -> Option<ArchiveFormat> {
        let endings =
            [(".tar.gz", Self::TarGz), (".tgz", Self::TarGz), (".tar.zst", Self::TarZst), (".zip", Self::Zip)];
        endings.into_iter().find(|(ending, _)| name.to_lowercase().ends_with(ending)).map(|(_, format)| format)
    }
}

impl Action {
    pub fn key(&self) -> &'static str {
        match self {
            Action::Run(_) => "run",
            Action::Script { .. } => "script",
            Action::PreCommit(_) => "pre-commit",
            Action::Copy(_) => "copy",
            Action::Archive(_) => "archive",
            Action::Bundle(_) => "bundle",
            Action::Index(_) => "index",
            Action::Upload(_) => "upload",
            Action::Extract(_) => "extract",
        }
    }

    /// The templated keys that are given, by name.
    pub fn fields(&self) -> Vec<(&'static str, &Templated, Shape)> {
        use Shape::{Text, Texts};
        let fields = match self {
            Action::Run(_) => vec![],
            Action::Script { shell, .. } => vec![("shell", Some(shell), Texts)],
            Action::PreCommit(keys) => vec![
                ("config", keys.config.as_ref(), Text),
                ("only", keys.only.as_ref(), Texts),
                ("skip", keys.skip.as_ref(), Texts),
            ],
            Action::Bundle(keys) => vec![
                ("dir", Some(&keys.dir), Text),
                ("search", keys.search.as_ref(), Texts),
                ("also", keys.also.as_ref(), Texts),
                ("exclude", keys.exclude.as_ref(), Texts),
            ],
            Action::Index(keys) => vec![
                ("from", Some(&keys.from), Texts),
                ("into", Some(&keys.into), Text),
                ("base-url", keys.base_url.as_ref(), Text),
            ],
            Action::Upload(keys) => vec![
                ("from", Some(&keys.from), Texts),
                ("to", Some(&keys.to), Text),
                ("endpoint", keys.endpoint.as_ref(), Text),
                ("region", keys.region.as_ref(), Text),
            ],
            Action::Extract(keys) => vec![
                ("image", Some(&keys.image), Text),
                ("from", Some(&keys.from), Texts),
                ("into", Some(&keys.into), Text),
            ],
            Action::Copy(copy) => {
                vec![
                    ("from", Some(&copy.from), Texts),
                    ("into", copy.into.as_ref(), Text),
                    ("to", copy.to.as_ref(), Text),
                ]
            }
            Action::Archive(archive) => vec![("from", Some(&archive.from), Text), ("to", Some(&archive.to), Text)],
        };
        fields.into_iter().filter_map(|(key, value, shape)| Some((key, value?, shape))).collect()
    }

    pub(super) fn values(&self) -> Vec<(&Templated, Shape)> {
        self.fields().into_iter().map(|(_, value, shape)| (value, shape)).collect()
    }

    /// The run then names a container for the step, and removes it afterwards.
    pub(crate) fn creates_container(&self) -> bool {
        matches!(self, Action::Extract(_))
    }

    /// Its commands in the portable language, for every system.
    pub fn commands(&self) -> Vec<&At<Script>> {
        match self {
            Action::Run(run) => run.all().collect(),
            _ => Vec::new(),
        }
    }

    pub(super) fn check(&self) -> Result<(), Problem> {
        match self {
            Action::Copy(copy) if copy.into.is_some() == copy.to.is_some() => Err(Problem::new(
                &copy.span,
                "`copy` takes either `into` or `to`",
                "`into` names a folder; `to` renames one file",
            )),
            Action::Archive(archive) => match &archive.to.node {
                // The ending is known when the last piece of the name holds all of it.
                super::Node::Text(name)
                    if let Some(Piece::Text(last)) = name.0.last()
                        && (name.0.len() == 1 || last.contains(".tar.") || last.ends_with(".7z"))
                        && ArchiveFormat::of(last).is_none() =>
                {
                    Err(Problem::new(&archive.to.span, "this name is of no known archive format", ArchiveFormat::HINT))
                }
                _ => Ok(()),
            },
            _ => Ok(()),
        }
    }
}

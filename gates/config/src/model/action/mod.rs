//! The kinds of step, as plain data.

mod keys;

pub use self::keys::*;
use super::{ByOs, Problem, Shape, Spanned, Templated};
use crate::syntax::command::Script;

/// The table of actions. It passes its rows to the macro `$define`; the `Action` enum and the keys of a
/// step are made that way.
///
/// A row names the action's struct in `keys.rs`, its key in a step, and its field in `StepTable`.
/// Its doc comment goes into the JSON schema.
///
/// `run`, `script` and `pre-commit` have no row, because their values are not plain tables.
macro_rules! action_table {
    ($define:ident) => {
        $define! {
            /// Action: copy files.
            Copy { key: "copy", field: copy }
            /// Action: pack a folder reproducibly, and write its SHA-256 beside it.
            Archive { key: "archive", field: archive }
            /// Action: copy in the shared libraries that a folder's binaries need.
            Bundle { key: "bundle", field: bundle }
            /// Action: check that a package will start, and say what it needs of a machine.
            Audit { key: "audit", field: audit }
            /// Action: add wheels to a PEP 503 index.
            Index { key: "index", field: index }
            /// Action: copy files to S3.
            Upload { key: "upload", field: upload }
            /// Action: copy files out of a container image.
            Extract { key: "extract", field: extract }
        }
    };
}
pub(crate) use action_table;

macro_rules! define_action {
    ($($(#[$doc:meta])* $Keys:ident { key: $key:literal, field: $field:ident })*) => {
        #[derive(Debug)]
        pub enum Action {
            Run(ByOs<Spanned<Script>>),
            Script { text: ByOs<Spanned<String>>, shell: Templated },
            PreCommit(PreCommit),
            $($Keys(Spanned<$Keys>),)*
        }

        impl Action {
            pub fn key(&self) -> &'static str {
                match self {
                    Action::Run(_) => "run",
                    Action::Script { .. } => "script",
                    Action::PreCommit(_) => "pre-commit",
                    $(Action::$Keys(_) => $key,)*
                }
            }

            fn all_fields(&self) -> Vec<Field<'_>> {
                match self {
                    Action::Run(_) => Vec::new(),
                    Action::Script { shell, .. } => vec![("shell", Some(shell), Shape::Texts)],
                    Action::PreCommit(keys) => keys.fields(),
                    $(Action::$Keys(keys) => keys.fields(),)*
                }
            }

            /// Whether the run must name a container for the step, and remove it afterwards.
            pub fn creates_container(&self) -> bool {
                match self {
                    Action::Run(_) | Action::Script { .. } | Action::PreCommit(_) => false,
                    $(Action::$Keys(_) => $Keys::CREATES_CONTAINER,)*
                }
            }

            pub(super) fn check(&self) -> Result<(), Problem> {
                match self {
                    Action::Run(_) | Action::Script { .. } | Action::PreCommit(_) => Ok(()),
                    $(Action::$Keys(keys) => keys.check(&keys.span),)*
                }
            }
        }
    };
}
action_table!(define_action);

impl Action {
    /// The templated keys that are given, by name.
    pub fn fields(&self) -> Vec<(&'static str, &Templated, Shape)> {
        self.all_fields()
            .into_iter()
            .filter_map(|(key, value, shape)| Some((key, value?, shape)))
            .collect()
    }

    pub(super) fn values(&self) -> Vec<(&Templated, Shape)> {
        self.fields()
            .into_iter()
            .map(|(_, value, shape)| (value, shape))
            .collect()
    }

    /// Its commands in the portable language, for every system.
    pub fn commands(&self) -> Vec<&Spanned<Script>> {
        match self {
            Action::Run(run) => run.all().collect(),
            _ => Vec::new(),
        }
    }
}

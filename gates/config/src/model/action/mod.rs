//! The kinds of step, as plain data.

mod keys;

pub use self::keys::*;
use super::Effect::ChangesBuild;
use super::{ByOs, Key, Keys, Problem, Shape, Spanned, Templated};
use crate::syntax::command::Script;

/// The table of actions. It passes its rows to the macro `$define`; the `Action` enum and the keys
/// of a step are made that way.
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
pub(super) use action_table;

macro_rules! define_action {
    ($($(#[$doc:meta])* $Table:ident { key: $key:literal, field: $field:ident })*) => {
        /// What a step does.
        #[derive(Debug)]
        pub enum Action {
            Run(ByOs<Spanned<Script>>),
            Script { text: ByOs<Spanned<String>>, shell: Templated },
            PreCommit(PreCommit),
            $($Table(Spanned<$Table>),)*
        }

        impl Action {
            /// The key that names this action in a step.
            pub fn key(&self) -> &'static str {
                match self {
                    Action::Run(_) => "run",
                    Action::Script { .. } => "script",
                    Action::PreCommit(_) => "pre-commit",
                    $(Action::$Table(_) => $key,)*
                }
            }

            /// The keys of a step that make up this action.
            pub fn keys(&self) -> Keys<'_> {
                let name = self.key();

                Keys(match self {
                    Action::Run(run) => vec![Key::commands(name, run.all(), ChangesBuild)],
                    Action::Script { text: _, shell } => vec![
                        Key::plain(name, ChangesBuild),
                        Key::templates("shell", [shell], Shape::Texts, ChangesBuild),
                    ],
                    Action::PreCommit(table) => {
                        vec![Key::tables(name, [table.keys()], ChangesBuild)]
                    }
                    $(Action::$Table(table) => {
                        vec![Key::tables(name, [table.keys()], ChangesBuild)]
                    })*
                })
            }


            pub(super) fn check(&self) -> Result<(), Problem> {
                match self {
                    Action::Run(_) | Action::Script { .. } | Action::PreCommit(_) => Ok(()),
                    $(Action::$Table(table) => table.check(&table.span),)*
                }
            }
        }
    };
}
action_table!(define_action);

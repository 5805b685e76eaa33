//! What each key of the config declares about itself.
//!
//! Every table that holds templates has a `keys()` beside its struct. It takes the struct apart
//! without `..`, so a new field does not compile until it is declared. The checks of shapes and
//! names, and the names that go into a gate's cache key, all come from these declarations.

use super::{Condition, Shape, Span, Spanned, Templated};
use crate::syntax::command::Script;
use crate::syntax::expr::Expr;

/// Whether a key can change what a gate's steps build.
///
/// When in doubt, choose `ChangesBuild`: a wrong choice then costs a rebuild, and never a stale
/// file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// For a table or a list of steps: some key inside can, and each says so itself.
    ChangesBuild,
    /// The key only describes, selects, limits or reports on the work, as `help` and `timeout` do.
    LeavesBuild,
}

/// When a key is evaluated, which decides what its templates may read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Evaluated {
    /// As the table that holds the key is.
    WithItsTable,
    /// In each place that reads it, as a var is.
    WhereUsed,
    /// Once for each cell of the matrix, though the key is outside the gates.
    InEachCell,
    /// As `InEachCell`, and with the secrets that the remote store's keys name.
    ToReachTheStore,
    /// Before its step is repeated, so without that step's `item`.
    BeforeItems,
}

/// What a key holds. The lists are empty for a key that is not given.
enum Content<'a> {
    /// No template.
    Plain,
    Templates(Vec<&'a Templated>, Shape),
    Condition(Option<&'a Condition>),
    Commands(Vec<&'a Spanned<Script>>),
    Tables(Vec<Keys<'a>>),
    /// Gates or steps. Callers visit these one at a time, since what each may read depends on those
    /// before it.
    Sequence,
}

/// One key of a table.
pub struct Key<'a> {
    /// As it is written in the file.
    pub name: &'static str,
    pub effect: Effect,
    pub(crate) evaluated: Evaluated,
    content: Content<'a>,
}

impl<'a> Key<'a> {
    fn new(name: &'static str, content: Content<'a>, effect: Effect) -> Key<'a> {
        Key {
            name,
            effect,
            evaluated: Evaluated::WithItsTable,
            content,
        }
    }

    /// A key that holds no template.
    pub(super) fn plain(name: &'static str, effect: Effect) -> Key<'a> {
        Key::new(name, Content::Plain, effect)
    }

    /// A key that holds a templated value, or a table of them.
    pub(super) fn templates(
        name: &'static str,
        values: impl IntoIterator<Item = &'a Templated>,
        shape: Shape,
        effect: Effect,
    ) -> Key<'a> {
        let values = Vec::from_iter(values);
        Key::new(name, Content::Templates(values, shape), effect)
    }

    pub(super) fn condition(
        name: &'static str,
        condition: &'a Option<Condition>,
        effect: Effect,
    ) -> Key<'a> {
        Key::new(name, Content::Condition(condition.as_ref()), effect)
    }

    /// A key that holds a command in the portable language, or one for each system.
    pub(super) fn commands(
        name: &'static str,
        commands: impl IntoIterator<Item = &'a Spanned<Script>>,
        effect: Effect,
    ) -> Key<'a> {
        Key::new(name, Content::Commands(Vec::from_iter(commands)), effect)
    }

    /// A key that holds tables with keys of their own.
    pub(super) fn tables(
        name: &'static str,
        tables: impl IntoIterator<Item = Keys<'a>>,
        effect: Effect,
    ) -> Key<'a> {
        Key::new(name, Content::Tables(Vec::from_iter(tables)), effect)
    }

    /// A key that holds gates or steps, which `Config::gate_ids` or `Gate::all_steps` must list.
    pub(super) fn sequence(name: &'static str, effect: Effect) -> Key<'a> {
        Key::new(name, Content::Sequence, effect)
    }

    pub(super) fn evaluated(self, evaluated: Evaluated) -> Key<'a> {
        Key { evaluated, ..self }
    }

    /// The keys of the tables that this key holds.
    pub fn inner(&self) -> &[Keys<'a>] {
        match &self.content {
            Content::Tables(tables) => tables,
            _ => &[],
        }
    }

    /// The expressions in the key's own value, on every system, less those of [`Key::inner`].
    pub fn exprs(&self) -> Vec<(&'a Expr, &'a Span)> {
        match &self.content {
            Content::Templates(values, _) => {
                values.iter().flat_map(|&value| value.exprs()).collect()
            }
            Content::Condition(Some(condition)) => condition.exprs(),
            Content::Commands(commands) => commands
                .iter()
                .flat_map(|&command| command.exprs())
                .collect(),
            Content::Plain | Content::Condition(None) | Content::Tables(_) | Content::Sequence => {
                Vec::new()
            }
        }
    }
}

/// A templated value that is given, with the name of its key and the shape that it must have.
#[derive(Clone, Copy)]
pub struct KeyValue<'a> {
    pub name: &'static str,
    pub value: &'a Templated,
    pub shape: Shape,
}

/// All keys of one table, given or not.
///
/// The methods that gather values go into inner tables, but not into gates or steps.
pub struct Keys<'a>(pub(super) Vec<Key<'a>>);

impl<'a> Keys<'a> {
    pub fn iter(&self) -> impl Iterator<Item = &Key<'a>> {
        self.0.iter()
    }

    fn with_inner(&self) -> Vec<&Key<'a>> {
        let mut all = Vec::new();
        for key in self.iter() {
            all.push(key);
            all.extend(key.inner().iter().flat_map(Keys::with_inner));
        }

        all
    }

    /// Just the keys that can change what is built.
    pub(super) fn that_change_build(self) -> Keys<'a> {
        let mut keys = self.0;
        keys.retain(|key| key.effect == Effect::ChangesBuild);
        Keys(keys)
    }

    /// The templated values, in the order declared. Conditions and commands are not among them.
    pub fn values(&self) -> Vec<KeyValue<'a>> {
        let mut given = Vec::new();
        for key in self.with_inner() {
            if let Content::Templates(values, shape) = &key.content {
                given.extend(values.iter().map(|&value| KeyValue {
                    name: key.name,
                    value,
                    shape: *shape,
                }));
            }
        }

        given
    }

    /// The commands in the portable language, for every system.
    pub(super) fn commands(&self) -> Vec<&'a Spanned<Script>> {
        let mut given = Vec::new();
        for key in self.with_inner() {
            if let Content::Commands(commands) = &key.content {
                given.extend(commands);
            }
        }

        given
    }

    /// Every expression in the values, conditions and commands.
    pub fn exprs(&self) -> Vec<(&'a Expr, &'a Span)> {
        self.with_inner().into_iter().flat_map(Key::exprs).collect()
    }
}

#[cfg(test)]
mod tests;

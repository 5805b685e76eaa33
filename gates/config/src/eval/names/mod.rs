//! The table of the names that templates can read.
//!
//! Checking a config, looking a value up and making a gate's key all go by this table, so a new
//! name needs a row here, and at most a function in `lookup`.

mod lookup;

use gates_host::files;

use self::lookup::found;
pub(super) use self::lookup::{Found, Query, variable_in_key};
use super::scope::Scope;
use crate::model::{Config, DottedName, Gate};

/// One row of the table.
pub(super) struct Name {
    /// `os`, `git.sha`, or `params.*` for a table whose keys the config or the machine decides.
    pub path: &'static str,
    pub kind: ValueType,
    pub usable: Usable,
    pub lookup: fn(&Query) -> Found,
    pub in_key: InKey,
}

/// What a name holds, as far as a config can be checked against it.
pub(super) enum ValueType {
    Text,
    OneOf(&'static [&'static str]),
    Bool,
    Number,
    Function,
    /// It may have fields.
    Any,
    Table {
        /// What messages call one entry.
        noun: &'static str,
        /// The keys that exist. `None` allows any.
        declared: fn(&Config) -> Option<Vec<&str>>,
        /// The keys that the table's name alone stands for. Without this, a key must be named.
        listed: Option<fn(&Scope) -> Vec<&str>>,
    },
}

/// Where in a config a name may stand. For the names that need a cell, see
/// `Config::is_missing_in`.
#[derive(Clone, Copy)]
pub(super) enum Usable {
    Everywhere,
    InForEach,
    InCleanup,
    AfterCapture,
    /// The value only in a gate that lists it. Any condition may ask whether it is set.
    WhereGranted,
}

/// How a name counts in the key of a gate that reads it. Stored keys depend on the choice.
pub(super) enum InKey {
    /// The value as text.
    Text,
    /// The value as JSON.
    Json,
    /// This text in place of the value, if there is one.
    By(fn(&Query, &Gate) -> Option<String>),
    /// Not at all. The row says why that is safe.
    Never,
}

const fn name(
    path: &'static str,
    kind: ValueType,
    lookup: fn(&Query) -> Found,
    in_key: InKey,
) -> Name {
    Name {
        path,
        kind,
        usable: Usable::Everywhere,
        lookup,
        in_key,
    }
}

impl Name {
    const fn only(mut self, usable: Usable) -> Name {
        self.usable = usable;
        self
    }

    /// `git` for `git.sha`, and `os` for `os`.
    pub fn first(&self) -> &'static str {
        DottedName::of(self.path).first
    }

    /// `sha` for `git.sha`, `*` for `params.*`, and nothing for `os`.
    pub fn second(&self) -> Option<&'static str> {
        DottedName::of(self.path).key
    }
}

pub(super) static NAMES: &[Name] = &[
    // The system is in every key, and these four follow from it.
    name(
        "os",
        ValueType::OneOf(&["linux", "windows"]),
        |query| found(query.scope.facts().os.name()),
        InKey::Never,
    ),
    name(
        "arch",
        ValueType::Text,
        |query| found(&query.scope.facts().arch),
        InKey::Never,
    ),
    name(
        "exe",
        ValueType::Text,
        |query| found(query.scope.facts().os.exe_suffix()),
        InKey::Never,
    ),
    name("dll", ValueType::Function, lookup::dll, InKey::Never),
    // A result must serve in another checkout and with other jobs. A result that holds the root is
    // stored for that root.
    name(
        "root",
        ValueType::Text,
        |query| found(files::slashed(query.scope.root())),
        InKey::Never,
    ),
    name("tmp", ValueType::Text, lookup::tmp, InKey::Never),
    name(
        "jobs",
        ValueType::Number,
        |query| found(query.scope.facts().jobs),
        InKey::Never,
    ),
    // These follow from the gate's own text and outcome.
    name("item", ValueType::Any, lookup::item, InKey::Never).only(Usable::InForEach),
    name(
        "status",
        ValueType::OneOf(&["passed", "failed", "cancelled"]),
        lookup::status,
        InKey::Never,
    )
    .only(Usable::InCleanup),
    name(
        "range",
        ValueType::Function,
        |_| Found::Builtin,
        InKey::Never,
    ),
    name(
        "dict",
        ValueType::Function,
        |_| Found::Builtin,
        InKey::Never,
    ),
    // The rest count.
    name(
        "date",
        ValueType::Text,
        |query| found(&query.scope.facts().date),
        InKey::Text,
    ),
    name(
        "ci",
        ValueType::Bool,
        |query| found(query.scope.facts().ci),
        InKey::Text,
    ),
    name(
        "event",
        ValueType::Text,
        |query| found(&query.scope.facts().event),
        InKey::Text,
    ),
    name(
        "args",
        ValueType::Any,
        |query| found(query.scope.facts().args.clone()),
        InKey::Json,
    ),
    name("git.sha", ValueType::Text, lookup::git_sha, InKey::Json),
    name(
        "git.branch",
        ValueType::Text,
        |query| found(&query.scope.facts().git.branch),
        InKey::Text,
    ),
    name(
        "git.tag",
        ValueType::Text,
        |query| found(&query.scope.facts().git.tag),
        InKey::Text,
    ),
    name(
        "cuda.found",
        ValueType::Bool,
        lookup::cuda,
        InKey::By(lookup::toolkit_version),
    ),
    name(
        "cuda.version",
        ValueType::Text,
        lookup::cuda,
        InKey::By(lookup::toolkit_version),
    ),
    name(
        "cuda.root",
        ValueType::Text,
        lookup::cuda,
        InKey::By(lookup::toolkit_version),
    ),
    name(
        "cuda.nvcc",
        ValueType::Text,
        lookup::cuda,
        InKey::By(lookup::toolkit_version),
    ),
    name(
        "gpu.found",
        ValueType::Bool,
        |query| found(!query.scope.facts().gpus.gpus.is_empty()),
        InKey::Json,
    ),
    name(
        "gpu.count",
        ValueType::Number,
        |query| found(query.scope.facts().gpus.gpus.len()),
        InKey::Json,
    ),
    name(
        "gpu.archs",
        ValueType::Any,
        |query| found(query.scope.facts().gpus.architectures()),
        InKey::Json,
    ),
    name(
        "cell",
        ValueType::Text,
        lookup::cell,
        InKey::By(lookup::whole_cell),
    ),
    name("matrix.*", MATRIX, lookup::matrix, InKey::Json),
    name("params.*", PARAMS, lookup::param, InKey::Json),
    name(
        "vars.*",
        VARS,
        lookup::var,
        InKey::By(lookup::var_as_written),
    ),
    name(
        "env.*",
        ENV,
        lookup::variable,
        InKey::By(|query, _| Some(variable_in_key(query.scope, query.key))),
    ),
    name(
        "secrets.*",
        SECRETS,
        lookup::secret,
        InKey::By(lookup::secret_is_set),
    )
    .only(Usable::WhereGranted),
    name(
        "captured.*",
        CAPTURED,
        lookup::capture,
        InKey::By(lookup::capture_of_another_gate),
    )
    .only(Usable::AfterCapture),
];

const MATRIX: ValueType = ValueType::Table {
    noun: "matrix key",
    declared: Config::matrix_keys,
    listed: Some(lookup::keys_of_cell),
};

const PARAMS: ValueType = ValueType::Table {
    noun: "param",
    declared: |config| Some(config.params.keys().collect()),
    listed: Some(|scope| scope.config.params.keys().collect()),
};

const VARS: ValueType = ValueType::Table {
    noun: "var",
    declared: |config| Some(config.vars.keys().collect()),
    listed: Some(|scope| scope.config.vars.keys().collect()),
};

const ENV: ValueType = ValueType::Table {
    noun: "variable",
    declared: |_| None,
    listed: Some(lookup::variable_names),
};

const SECRETS: ValueType = ValueType::Table {
    noun: "secret",
    declared: |config| Some(Vec::from_iter(config.secret_names())),
    listed: None,
};

const CAPTURED: ValueType = ValueType::Table {
    noun: "capture",
    declared: |config| Some(Vec::from_iter(config.capture_names())),
    listed: None,
};

/// The rows whose path starts with `first`.
pub(super) fn rows(first: &str) -> impl Iterator<Item = &'static Name> {
    NAMES.iter().filter(move |name| name.first() == first)
}

/// One value that a template reads.
pub(super) struct Reference {
    pub row: &'static Name,
    /// `sha` for `git.sha`, and `tag` for `params.tag`.
    pub key: Option<String>,
}

impl Reference {
    fn to(row: &'static Name, key: Option<&str>) -> Reference {
        Reference {
            row,
            key: key.map(str::to_owned),
        }
    }

    /// The dotted name, such as `params.tag`.
    pub fn name(&self) -> String {
        match (self.row.first(), &self.key) {
            (first, Some(key)) => format!("{first}.{key}"),
            (first, None) => first.to_owned(),
        }
    }
}

/// The values that a dotted name reads: one, or all of a table.
pub(super) fn references(dotted: &str, scope: &Scope) -> Vec<Reference> {
    let name = DottedName::of(dotted);
    let mut references = Vec::new();
    for row in rows(name.first) {
        match (&row.kind, name.key) {
            (ValueType::Table { .. }, Some(key)) => references.push(Reference::to(row, Some(key))),
            (ValueType::Table { listed, .. }, None) => {
                for key in listed.iter().flat_map(|listed| listed(scope)) {
                    references.push(Reference::to(row, Some(key)));
                }
            }
            // The row is for another field, as `git.tag` is when `git.sha` is read.
            (_, Some(key)) if row.second().is_some_and(|field| field != key) => {}
            _ => references.push(Reference::to(row, row.second())),
        }
    }

    references
}

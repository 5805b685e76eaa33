//! What an `audit` step asks of a package.

use gates_config::eval::Scope;
use gates_config::{
    Architecture, Audit, CodeKind, Shape, Templated, parse_architectures, parse_size,
    parse_version_number,
};
use gates_exec::step::Failure;

use crate::library_names::LibraryNames;
use crate::loading::LoadError;

/// The step's keys, evaluated.
pub(super) struct Limits {
    pub architectures: Vec<(Architecture, CodeKind)>,
    /// The newest glibc that the package may need.
    pub glibc: Option<Vec<u32>>,
    pub size: Option<u64>,
    /// The libraries of `allow-missing`.
    pub users_bring: LibraryNames,
    pub undefined_symbols: LibraryNames,
    pub dangling_links: LibraryNames,
    pub with_fewer_architectures: LibraryNames,
    pub with_executable_stack: LibraryNames,
}

impl Limits {
    pub fn of(scope: &Scope, audit: &Audit) -> Result<Limits, Failure> {
        let mut architectures = Vec::new();
        if let Some(key) = &audit.archs {
            // An empty list, as from a param that is not given, asks for none.
            let lists = scope.optional_texts(Some(key))?;
            for list in lists.iter().filter(|list| !list.is_empty()) {
                let parsed = parse_architectures(list);
                architectures
                    .extend(parsed.ok_or_else(|| Shape::Architectures.problem(&key.span))?);
            }
        }

        let glibc = audit.glibc.as_ref();
        let glibc = parse_key(scope, glibc, Shape::VersionNumber, parse_version_number)?;
        let size = parse_key(scope, audit.max_size.as_ref(), Shape::Size, parse_size)?;

        Ok(Limits {
            architectures,
            glibc,
            size,
            users_bring: names(scope, &audit.allow_missing)?,
            undefined_symbols: names(scope, &audit.allow_undefined)?,
            dangling_links: names(scope, &audit.allow_dangling)?,
            with_fewer_architectures: names(scope, &audit.allow_fewer_archs)?,
            with_executable_stack: names(scope, &audit.allow_executable_stack)?,
        })
    }

    pub fn allows(&self, path: &str, error: &LoadError) -> bool {
        match error {
            LoadError::LacksSymbol { name, .. } => self.undefined_symbols.contains(name),
            LoadError::ExecutableStack => self.with_executable_stack.has_file(path),
            _ => false,
        }
    }
}

fn names(scope: &Scope, key: &Option<Templated>) -> Result<LibraryNames, Failure> {
    Ok(LibraryNames::new(&scope.optional_texts(key.as_ref())?)?)
}

/// `None` if the key has no value on this system. `shape` is what an error says was expected.
fn parse_key<T>(
    scope: &Scope,
    key: Option<&Templated>,
    shape: Shape,
    parse: fn(&str) -> Option<T>,
) -> Result<Option<T>, Failure> {
    let (Some(key), Some(text)) = (key, scope.optional_text(key)?) else {
        return Ok(None);
    };

    match parse(&text) {
        Some(value) => Ok(Some(value)),
        None => Err(shape.problem(&key.span).into()),
    }
}

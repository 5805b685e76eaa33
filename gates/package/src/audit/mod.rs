//! The `audit` action: what a package needs of a machine, and whether it would start there.

mod architectures;
mod versions;

use std::cmp::Reverse;
use std::path::Path;

use crate::{LibraryNames, LoadError, Loading, Package};
use gates_config::eval::Scope;
use gates_config::{Architecture, Audit, CodeKind, Shape, Templated};
use gates_config::{parse_architectures, parse_size, parse_version_number};
use gates_exec::events::{Event, FileSize, Requirements};
use gates_exec::step::{Context, Failure, expand_from};
use gates_host::bytes;

const LARGEST_FILES_SHOWN: usize = 10;
/// One cause often has a line for each of hundreds of binaries.
const MOST_FINDINGS_SHOWN: usize = 10;

/// The step's keys, evaluated.
struct Limits {
    architectures: Vec<(Architecture, CodeKind)>,
    glibc: Option<Vec<u32>>,
    size: Option<u64>,
    users_bring: LibraryNames,
}

#[derive(Default)]
struct Findings {
    errors: Vec<String>,
    warnings: Vec<String>,
}

pub fn run(context: &Context, audit: &Audit) -> Result<(), Failure> {
    let limits = Limits::of(context.scope, audit)?;
    let mut errors = Vec::new();
    for path in expand_from(context, &audit.from)? {
        let Findings {
            errors: own,
            warnings,
        } = audit_one(context, &path, &limits)?;
        for warning in abridged(warnings) {
            context
                .events
                .warn(format!("{}: {warning}", context.shown(&path)));
        }

        if let Some(first) = own.first() {
            let more = if own.len() > 1 {
                format!(" (and {} more)", own.len() - 1)
            } else {
                String::new()
            };
            errors.push(format!("{}: {first}{more}", context.shown(&path)));
        }

        for error in abridged(own) {
            context.say(&format!("error: {error}"));
        }
    }

    if errors.is_empty() {
        Ok(())
    } else {
        Err(Failure::Error(errors.join("; ")))
    }
}

fn abridged(mut lines: Vec<String>) -> Vec<String> {
    if lines.len() > MOST_FINDINGS_SHOWN {
        let left_out = lines.split_off(MOST_FINDINGS_SHOWN).len();
        lines.push(format!("and {left_out} more"));
    }
    lines
}

impl Limits {
    fn of(scope: &Scope, audit: &Audit) -> Result<Limits, Failure> {
        let mut architectures = Vec::new();
        if let Some(key) = &audit.archs {
            for list in scope.optional_texts(Some(key))? {
                architectures.extend(
                    parse_architectures(&list)
                        .ok_or_else(|| Shape::Architectures.problem(&key.span))?,
                );
            }
        }

        Ok(Limits {
            architectures,
            glibc: parsed(
                scope,
                audit.glibc.as_ref(),
                Shape::VersionNumber,
                parse_version_number,
            )?,
            size: parsed(scope, audit.max_size.as_ref(), Shape::Size, parse_size)?,
            users_bring: LibraryNames::new(&scope.optional_texts(audit.allow_missing.as_ref())?)?,
        })
    }
}

fn parsed<T>(
    scope: &Scope,
    key: Option<&Templated>,
    shape: Shape,
    parse: fn(&str) -> Option<T>,
) -> Result<Option<T>, Failure> {
    let (Some(key), Some(text)) = (key, scope.optional_text(key)?) else {
        return Ok(None);
    };
    Ok(Some(parse(&text).ok_or_else(|| shape.problem(&key.span))?))
}

fn audit_one(context: &Context, path: &Path, limits: &Limits) -> Result<Findings, Failure> {
    let shown = context.shown(path);
    let package = Package::read(path, context.scratch.path(), context.cancel())
        .map_err(|error| Failure::Error(format!("cannot audit {shown}: {error}")))?;
    let loading = Loading::of(&package, &limits.users_bring);
    let mut findings = Findings::default();
    check_loading(&package, &loading, &mut findings);
    check_paths(&package, &mut findings);
    let (machine_code, ptx) = architectures::check(&package, &limits.architectures, &mut findings);
    let requirements = Requirements {
        package: shown,
        size: package.size,
        machine_code,
        ptx,
        glibc: versions::check_glibc(&loading, limits.glibc.as_deref(), &mut findings),
        libstdcxx: versions::of_libstdcxx(&loading),
        libraries: loading
            .outside
            .iter()
            .map(|&name| name.to_owned())
            .collect(),
        largest_files: check_size(&package, limits.size, &mut findings),
    };
    context.say(&requirements.package);
    for (heading, value) in requirements.rows() {
        context.say(&format!("  {heading:<13}  {value}"));
    }

    context.events.send(Event::Audit {
        label: context.label.clone(),
        requirements: Box::new(requirements),
    });
    Ok(findings)
}

fn check_loading(package: &Package, loading: &Loading, findings: &mut Findings) {
    // A wheel of pure Python is complete without any. Anything else was most likely not the folder that was meant.
    if package.binaries().next().is_none() && !package.is_wheel {
        findings
            .errors
            .push("it holds no program and no library; an archive inside is not opened".to_owned());
    }

    for (path, error) in &loading.errors {
        let fix = if let LoadError::Missing(_) = error {
            "; `bundle` it, or name it in `allow-missing`"
        } else {
            ""
        };
        findings.errors.push(format!("{path} {error}{fix}"));
    }

    for (path, error) in &loading.delayed_errors {
        findings
            .warnings
            .push(format!("when it first calls that DLL, {path} {error}"));
    }

    findings
        .warnings
        .extend(loading.too_new_for_this_machine(package));
}

/// What refers to the machine that built the package.
fn check_paths(package: &Package, findings: &mut Findings) {
    for (path, binary) in package.binaries() {
        let folders = binary
            .rpath
            .iter()
            .chain(&binary.runpath)
            .map(String::as_str);
        for folder in folders.filter(|folder| !folder.starts_with("$ORIGIN")) {
            let kind = if folder.starts_with('/') {
                "the absolute"
            } else {
                "from the current folder the"
            };
            findings.warnings.push(format!(
                "{path} has {kind} run path {folder}, where users may have anything"
            ));
        }
    }
    findings.warnings.extend(package.describe_broken_links());
}

/// Returns the largest files if the package is too large.
fn check_size(package: &Package, limit: Option<u64>, findings: &mut Findings) -> Vec<FileSize> {
    let Some(limit) = limit.filter(|&limit| package.size > limit) else {
        return Vec::new();
    };

    let (size, excess) = (
        bytes::human(package.size),
        bytes::human(package.size - limit),
    );
    findings
        .errors
        .push(format!("at {size} it is {excess} over `max-size`"));
    let mut files = Vec::from_iter(&package.files);
    files.sort_by_key(|(_, file)| Reverse(file.size));
    files.truncate(LARGEST_FILES_SHOWN);
    files
        .into_iter()
        .map(|(path, file)| FileSize {
            path: path.clone(),
            size: file.size,
        })
        .collect()
}

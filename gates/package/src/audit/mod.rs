//! The `audit` action: what a package needs of a machine, and whether it would start there.

mod architectures;
mod findings;
mod limits;
mod tags;
mod versions;

use std::cmp::Reverse;
use std::path::Path;
use std::{fmt, io};

use gates_config::Audit;
use gates_exec::events::{Event, FileSize, Requirements};
use gates_exec::step::{Context, Failure, expand_from};
use tracing::debug;

use self::findings::{AuditError, Findings, Warning};
use self::limits::Limits;
use crate::loader;
use crate::loading::Loading;
use crate::package::Package;

const LARGEST_FILES_SHOWN: usize = 10;
/// One cause often has a line for each of hundreds of binaries.
const MOST_FINDINGS_SHOWN: usize = 10;

#[derive(Debug, thiserror::Error)]
enum AuditFailure {
    #[error("cannot audit {package}: {error}")]
    Unreadable { package: String, error: io::Error },
    #[error("{}", texts(.0).join("; "))]
    Rejected(Vec<Rejection>),
}

impl From<AuditFailure> for Failure {
    fn from(error: AuditFailure) -> Failure {
        Failure::error(error)
    }
}

/// A package that has errors, in short.
#[derive(Debug)]
struct Rejection {
    package: String,
    first_error: String,
    further_errors: usize,
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.package, self.first_error)?;
        if self.further_errors > 0 {
            write!(f, " (and {} more)", self.further_errors)?;
        }
        Ok(())
    }
}

/// Audits each package that the step names, and fails if any of them has an error.
pub fn run(context: &Context, audit: &Audit) -> Result<(), Failure> {
    let limits = Limits::of(context.scope, audit)?;

    let mut rejections = Vec::new();
    for path in expand_from(context, &audit.from)? {
        rejections.extend(audit_one(context, &path, &limits)?);
    }

    if !rejections.is_empty() {
        return Err(AuditFailure::Rejected(rejections).into());
    }
    Ok(())
}

fn audit_one(
    context: &Context,
    path: &Path,
    limits: &Limits,
) -> Result<Option<Rejection>, Failure> {
    let name = context.shown(path);
    let read = Package::read(path, context.scratch.path(), context.cancel());
    let package = read.map_err(|error| AuditFailure::Unreadable {
        package: name.clone(),
        error,
    })?;
    debug!(
        "{name} has {} files, of which {} are binaries",
        package.files.len(),
        package.binaries().count()
    );

    let loading = loader::load(&package, &limits.users_bring);
    let mut findings = Findings::default();
    check_loading(&package, &loading, limits, &mut findings);
    tags::check(&package, &loading, &mut findings);
    check_paths(&package, limits, &mut findings);
    let targets = architectures::check(&package, limits, &mut findings);
    let glibc = versions::check_glibc(&loading, limits.glibc.as_deref(), &mut findings);
    let largest_files = check_size(&package, limits.size, &mut findings);

    let requirements = Requirements {
        package: name.clone(),
        size: package.size,
        machine_code: texts(&targets.machine_code),
        ptx: texts(&targets.ptx),
        glibc,
        libstdcxx: versions::of_libstdcxx(&loading),
        libraries: texts(&loading.outside),
        largest_files,
    };
    report_requirements(context, requirements);
    report_findings(context, &name, &findings);

    let Some((first, further)) = findings.errors.split_first() else {
        return Ok(None);
    };
    Ok(Some(Rejection {
        package: name,
        first_error: first.to_string(),
        further_errors: further.len(),
    }))
}

fn check_loading<'a>(
    package: &Package,
    loading: &'a Loading,
    limits: &Limits,
    findings: &mut Findings<'a>,
) {
    // A wheel of pure Python needs no program or library.
    if !package.has_program_or_library() && package.wheel.is_none() {
        findings.fail(AuditError::NoBinaries);
    }

    for (path, error) in &loading.errors {
        if !limits.allows(path, error) {
            findings.fail(AuditError::WillNotLoad { path, error });
        }
    }
    for (path, error) in &loading.delayed_errors {
        findings.warn(Warning::DelayedLoad { path, error });
    }
    for library in loading.outdated_on_this_machine(package) {
        findings.warn(Warning::Outdated(library));
    }
}

/// Finds the paths that refer to the machine which built the package.
fn check_paths<'a>(package: &'a Package, limits: &Limits, findings: &mut Findings<'a>) {
    for (path, binary) in package.binaries() {
        for folder in binary.rpath.iter().chain(&binary.runpath) {
            if folder.starts_with('/') {
                findings.warn(Warning::AbsoluteRunPath { path, folder });
            } else if !folder.starts_with("$ORIGIN") {
                findings.warn(Warning::RelativeRunPath { path, folder });
            }
        }
    }

    for link in package.broken_links(&limits.dangling_links) {
        findings.fail(AuditError::BrokenLink(link));
    }
    for link in &package.flattened_links {
        if !limits.dangling_links.has_file(link) {
            findings.fail(AuditError::LinkInWheel(link));
        }
    }
}

/// Returns the largest files if the package is too large.
fn check_size(package: &Package, limit: Option<u64>, findings: &mut Findings) -> Vec<FileSize> {
    let size = package.size;
    let excess = match limit {
        Some(limit) if size > limit => size - limit,
        _ => return Vec::new(),
    };
    findings.fail(AuditError::TooLarge { size, excess });

    let mut files: Vec<_> = package.files.iter().collect();
    files.sort_by_key(|(_, file)| Reverse(file.size));
    files
        .into_iter()
        .take(LARGEST_FILES_SHOWN)
        .map(|(path, file)| FileSize {
            path: path.clone(),
            size: file.size,
        })
        .collect()
}

fn report_requirements(context: &Context, requirements: Requirements) {
    context.say(&requirements.package);
    for (heading, value) in requirements.rows() {
        context.say(&format!("  {heading:<13}  {value}"));
    }

    context.events.send(Event::Audit {
        label: context.label.clone(),
        requirements: Box::new(requirements),
    });
}

fn report_findings(context: &Context, package: &str, findings: &Findings) {
    for warning in abridged(&findings.warnings) {
        context.events.warn(format!("{package}: {warning}"));
    }
    for error in abridged(&findings.errors) {
        context.say(&format!("error: {error}"));
    }
}

fn abridged(findings: &[impl fmt::Display]) -> Vec<String> {
    let mut lines = texts(findings.iter().take(MOST_FINDINGS_SHOWN));
    if findings.len() > MOST_FINDINGS_SHOWN {
        lines.push(format!("and {} more", findings.len() - MOST_FINDINGS_SHOWN));
    }
    lines
}

fn texts(items: impl IntoIterator<Item = impl fmt::Display>) -> Vec<String> {
    items.into_iter().map(|item| item.to_string()).collect()
}

//! `xtask init`: a first config that fits the repository. It overwrites nothing.
//!
//! `survey` lists what is there, one module for each build system fills a `Draft`, and that becomes the text.

mod cargo;
mod cmake;
mod cuda;
mod draft;
mod make;
mod package;
mod pin;
mod python;
mod survey;
mod windows_compiler;

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use gates::config;
use gates::host::files::{self, At};

use self::draft::{Draft, GateDraft};
use self::survey::Survey;
use crate::cli::Global;
use crate::error::Error;
use crate::project::Project;
use crate::report;

const NEXT_STEPS: &str = "next: `xtask gate` runs the gates, `xtask hook install` guards your pushes, \
                          and `xtask ci github --write` writes a workflow";

pub fn run(global: &Global, nearest: Project, pin: Option<&str>) -> Result<u8, Error> {
    // The project starts here, even inside another.
    let root = files::canonical(global.dir.as_deref().unwrap_or(Path::new(".")))?;
    let project = Project::at(root, nearest.engine);
    let survey = Survey::of(&project)?;

    let mut ignored = Vec::new();
    if project.has_config() {
        report::lines(global, &[format!("kept {}, which is already there", config::FILE)]);
    } else {
        let draft = draft_for(&survey);
        project.engine.owner().cancel.check().map_err(io::Error::from)?;
        create(&project.config_file, &draft.text(&survey))?;
        let gates = draft.gate_names().join(", ");
        report::lines(global, &[format!("wrote {}, for {}: {gates}", config::FILE, draft.build_system)]);
        for gap in &draft.gaps {
            report::warning(global, gap);
        }
        for (name, content) in &draft.files {
            report::lines(global, &[write_unless_there(&project.root, name, content)?]);
        }
        ignored = draft.folders;
    }
    if let Some(url) = pin {
        report::lines(global, &pin::write(&project.root, url)?);
        ignored.push(pin::BUILD_FOLDER);
    }
    report::lines(global, ignore(&survey, &ignored)?.as_slice());
    report::lines(global, &[NEXT_STEPS.to_owned(), pin::advice(pin.is_some()).to_owned()]);
    Ok(0)
}

fn draft_for(survey: &Survey) -> Draft {
    let makefile = make::Makefile::find(survey);
    let pyproject = python::PyProject::find(survey);
    if let Some(makefile) = &makefile
        && makefile.has_targets_for_gates()
    {
        return make::draft_by_targets(survey, makefile);
    }
    if let Some(pyproject) = &pyproject
        && pyproject.drives_cmake()
    {
        return python::draft(survey, pyproject);
    }
    if survey.has(cmake::LISTS) {
        return cmake::draft(survey);
    }
    if survey.has("Cargo.toml") {
        return cargo::draft(survey);
    }
    // Many a C++ project has a pyproject.toml just for its linters' settings.
    match (pyproject, makefile) {
        (Some(pyproject), _) if pyproject.is_package() => python::draft(survey, &pyproject),
        (_, Some(makefile)) => make::draft(survey, &makefile),
        _ => draft_for_unknown(survey),
    }
}

fn draft_for_unknown(survey: &Survey) -> Draft {
    let mut draft = Draft::new("no known build system", survey);
    if survey.has_pre_commit_config {
        draft.gap("nothing is built or tested: add a [[gate]] with your commands");
    } else {
        let mut build = GateDraft::new("build", "Compile everything");
        build.run("echo 'the gate `build` has no steps yet; write them in .config/gates.toml'; false");
        draft.add_check(build);
        draft.gap("the gate `build` fails until you write its steps");
    }
    draft
}

/// Returns `false`, and writes nothing, if the file is already there.
fn create(path: &Path, content: &str) -> io::Result<bool> {
    files::create_parent(path)?;
    let mut file = match File::create_new(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => return Ok(false),
        result => result.at("write", path)?,
    };
    file.write_all(content.as_bytes()).at("write", path)?;
    Ok(true)
}

/// Returns the line that says which it was.
fn write_unless_there(root: &Path, name: &str, content: &str) -> io::Result<String> {
    if create(&root.join(name), content)? {
        Ok(format!("wrote {name}"))
    } else {
        Ok(format!("kept {name}, which is already there"))
    }
}

/// Adds to `.gitignore` those of `folders` that git does not ignore yet, and returns the line that says so.
fn ignore(survey: &Survey, folders: &[&str]) -> io::Result<Option<String>> {
    let mut patterns = Vec::new();
    for folder in folders {
        let top = folder.split('/').next().unwrap_or(folder);
        // A `build` that holds the project's scripts must stay in sight.
        let widest = if survey.tracks_files_in(top) || *folder == pin::BUILD_FOLDER { folder } else { top };
        let pattern = format!("/{widest}/");
        if !survey.ignores_folder(folder) && !patterns.contains(&pattern) {
            patterns.push(pattern);
        }
    }
    if patterns.is_empty() {
        return Ok(None);
    }
    let path = survey.root.join(".gitignore");
    let old = std::fs::read(&path).unwrap_or_default();
    let line_end = if old.windows(2).any(|pair| pair == b"\r\n") { "\r\n" } else { "\n" };
    let start = if old.is_empty() || old.ends_with(b"\n") { "" } else { line_end };
    let mut file = File::options().create(true).append(true).open(&path).at("write", &path)?;
    write!(file, "{start}{}{line_end}", patterns.join(line_end)).at("write", &path)?;
    Ok(Some(format!("added {} to .gitignore", patterns.join(" and "))))
}

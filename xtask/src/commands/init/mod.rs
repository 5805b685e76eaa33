//! `xtask init`: a first config that fits the repository. It overwrites nothing.
//!
//! `scan` lists what is there, one module for each build system fills a `NewConfig`, and that becomes the text.

mod cargo;
mod cmake;
mod cuda;
mod make;
mod new_config;
mod package;
mod pin;
mod python;
mod scan;
mod windows_compiler;

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use gates_host::files::{self, At};

use self::new_config::{NewConfig, NewGate};
use self::scan::Scan;
use crate::cli::Global;
use crate::error::Error;
use crate::project::Project;
use crate::report;

const NEXT_STEPS: &str = "next: `xtask gate` runs the gates, `xtask hook install` guards your pushes, \
                          and `xtask ci github --write` writes a workflow";

pub fn run(global: &Global, nearest: Project, pin: Option<&str>) -> Result<u8, Error> {
    // The project starts here, even inside another.
    let root = files::canonical(global.start_dir())?;
    let mut project = Project::at(root, nearest.engine);
    if global.config.is_some() {
        project.config_file = nearest.config_file;
    }

    let shown = files::shown(&project.config_file, &project.root);
    let scan = Scan::of(&project)?;

    let mut ignored = Vec::new();
    if project.config_file.exists() {
        report::lines(global, &[format!("kept {shown}, which is already there")]);
    } else {
        let config = config_for(&scan);
        project
            .engine
            .owner()
            .cancel
            .check()
            .map_err(io::Error::from)?;
        create(&project.config_file, &config.text(&scan))?;
        let gates = config.gate_names().join(", ");
        report::lines(
            global,
            &[format!(
                "wrote {shown}, for {}: {gates}",
                config.build_system
            )],
        );
        for warning in &config.warnings {
            report::warning(global, warning);
        }
        for (name, content) in &config.files {
            report::lines(global, &[write_unless_there(&project.root, name, content)?]);
        }

        ignored = config.folders;
    }

    if let Some(url) = pin {
        report::lines(global, &pin::write(&project.root, url)?);
        ignored.push(pin::BUILD_FOLDER);
    }

    report::lines(global, ignore(&scan, &ignored)?.as_slice());
    report::lines(global, &[NEXT_STEPS.to_owned()]);
    if pin.is_none() {
        report::lines(global, &[pin::ADVICE.to_owned()]);
    }
    Ok(0)
}

fn config_for(scan: &Scan) -> NewConfig {
    let makefile = make::Makefile::find(scan);
    let pyproject = python::PyProject::find(scan);
    if let Some(makefile) = &makefile
        && makefile.has_targets_for_gates()
    {
        return make::config(scan, makefile);
    }

    if let Some(pyproject) = &pyproject
        && pyproject.drives_cmake()
    {
        return python::config(scan, pyproject);
    }

    if scan.has(cmake::LISTS) {
        return cmake::config(scan);
    }
    if scan.has("Cargo.toml") {
        return cargo::config(scan);
    }

    // Many a C++ project has a pyproject.toml just for its linters' settings.
    match (pyproject, makefile) {
        (Some(pyproject), _) if pyproject.is_package() => python::config(scan, &pyproject),
        (_, Some(makefile)) => make::config(scan, &makefile),
        _ => config_for_unknown(scan),
    }
}

fn config_for_unknown(scan: &Scan) -> NewConfig {
    let mut config = NewConfig::new("no known build system", scan);
    if scan.has_pre_commit_config {
        config.warn("nothing is built or tested: add a [[gate]] with your commands");
    } else {
        let mut build = NewGate::new("build", "Compile everything");
        build.run(
            "echo 'the gate `build` has no steps yet; write them in .config/gates.toml'; false",
        );
        config.add_check(build);
        config.warn("the gate `build` fails until you write its steps");
    }
    config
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
fn ignore(scan: &Scan, folders: &[&str]) -> io::Result<Option<String>> {
    let mut patterns = Vec::new();
    for folder in folders {
        let top = folder.split('/').next().unwrap_or(folder);

        // A `build` that holds the project's scripts must stay in sight.
        let widest = if scan.tracks_files_in(top) || *folder == pin::BUILD_FOLDER {
            folder
        } else {
            top
        };

        let pattern = format!("/{widest}/");
        if !scan.ignores_folder(folder)
            && !scan.tracks_files_in(folder)
            && !patterns.contains(&pattern)
        {
            patterns.push(pattern);
        }
    }

    if patterns.is_empty() {
        return Ok(None);
    }

    let path = scan.root.join(".gitignore");
    let old = std::fs::read(&path).unwrap_or_default();
    let line_end = if old.windows(2).any(|pair| pair == b"\r\n") {
        "\r\n"
    } else {
        "\n"
    };

    let start = if old.is_empty() || old.ends_with(b"\n") {
        ""
    } else {
        line_end
    };

    let mut file = File::options()
        .create(true)
        .append(true)
        .open(&path)
        .at("write", &path)?;
    write!(file, "{start}{}{line_end}", patterns.join(line_end)).at("write", &path)?;
    Ok(Some(format!(
        "added {} to .gitignore",
        patterns.join(" and ")
    )))
}

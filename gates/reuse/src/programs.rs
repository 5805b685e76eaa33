//! Which programs from outside the checkout a gate's commands would start.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::packages;
use gates_config::eval::{Input, Scope};
use gates_config::plan::commands::PlannedCommand;
use gates_config::{Config, Gate};
use gates_host::env::Env;
use gates_host::process::lookup;
use gates_host::stamp::{Kind, Stamp};
use gates_host::{Os, compilers, files};

/// For each program's name, the real paths that it leads to.
type Programs = BTreeMap<Input, BTreeSet<String>>;

/// The programs that the commands name, and the compilers that those would find. A program inside
/// the root or `tmp` is a source or an output, and counts as that.
pub(crate) fn outside_programs(
    scope: &Scope,
    gate: &Gate,
    commands: &[PlannedCommand],
    tmp: &Path,
) -> Programs {
    let mut search = Search {
        scope,
        tmp,
        asked: BTreeSet::new(),
        found: Programs::new(),
    };

    let mut last_searched = None;
    for command in commands {
        let Some(program) = &command.program else {
            continue;
        };
        search.add(Input::Program, program, command);

        // An argument may name a compiler, as in `make CC=/opt/gcc/bin/gcc` or `ccache clang`.
        for argument in &command.arguments {
            let value = argument.rsplit('=').next().unwrap_or(argument);
            if Path::new(value).is_absolute() || compilers::is_picked_by(value) {
                search.add(Input::Compiler, value, command);
            }
        }

        // Most commands of a gate have the same compilers and the same PATH.
        let names = compilers_in(&command.env, &scope.config, gate);
        let searched = Some((names.clone(), command.env.get("PATH")));
        if searched != last_searched {
            for name in names {
                search.add(Input::Compiler, name, command);
            }
            last_searched = searched;
        }
    }
    search.found
}

struct Search<'a> {
    scope: &'a Scope,
    tmp: &'a Path,
    asked: BTreeSet<Question>,
    found: Programs,
}

/// All that decides the answer of one search.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Question {
    input: Input,
    /// Where the program is, if its name has a folder.
    place: Option<PathBuf>,
    search_path: Option<OsString>,
}

impl Search<'_> {
    fn add(&mut self, kind: fn(String) -> Input, name: &str, command: &PlannedCommand) {
        let file_name = Path::new(name).file_name().and_then(|name| name.to_str());
        let input = kind(file_name.unwrap_or_default().to_owned());

        let mut place = None;
        if name.contains(std::path::is_separator) {
            place = Some(files::normalize(&command.dir.join(name)));
        }

        let question = Question {
            input: input.clone(),
            place: place.clone(),
            search_path: command.env.get("PATH").map(ToOwned::to_owned),
        };
        if !self.asked.insert(question) {
            return;
        }

        let places = match place {
            Some(place) => vec![place],
            None => places_on_path(name, command),
        };
        let mut outside = places.iter().filter(|place| self.is_outside(place));
        if let Some(path) = outside.find_map(|place| program_at(place)) {
            tracing::debug!("{name} counts in the key as {}", path.display());
            self.found
                .entry(input)
                .or_default()
                .insert(files::slashed(&path));
        }
    }

    fn is_outside(&self, path: &Path) -> bool {
        if path.starts_with(self.scope.root()) {
            return path
                .parent()
                .is_some_and(|folder| packages::is_activated(folder, self.scope));
        }
        path.is_absolute() && !path.starts_with(self.tmp)
    }
}

fn places_on_path(name: &str, command: &PlannedCommand) -> Vec<PathBuf> {
    let mut places = Vec::new();
    if Os::HERE == Os::Windows || lookup::is_interpreter(name) {
        places.extend(lookup::program(name, &command.dir, &command.env));
    }

    for folder in command.env.folders("PATH") {
        places.push(folder.join(name));
    }
    places
}

/// The real path of the program at `place`, if there is one.
fn program_at(place: &Path) -> Option<PathBuf> {
    if Os::HERE == Os::Windows {
        return lookup::program(place, place.parent()?, &Env::default());
    }

    // Most places hold nothing, and resolving a path costs a system call for each of its parts.
    if !place.exists() {
        return None;
    }

    let real = files::canonical(place).ok()?;
    let is_program = Stamp::of(&real).ok()?.kind == Kind::Executable;
    is_program.then_some(real)
}

/// Whether the program may start any other, as a script or a link to ccache does.
pub(crate) fn is_wrapper(program: &Path) -> bool {
    let ending = program.extension().unwrap_or_default();
    if ending.eq_ignore_ascii_case("bat") || ending.eq_ignore_ascii_case("cmd") {
        return true;
    }

    let mut start = [0; 2];
    let read = files::open_regular(program).and_then(|mut file| file.read_exact(&mut start));
    read.is_err() || start == *b"#!" || lookup::is_compiler_cache(program)
}

/// The compilers that a build tool could pick in this environment.
fn compilers_in<'a>(env: &'a Env, config: &Config, gate: &Gate) -> Vec<&'a str> {
    let mut names = compilers::defaults(Os::HERE).to_vec();

    // Where `[tools]` gives CUDA to other gates only, an upgrade of it must not rebuild this one.
    if config.tools.get("cuda").is_none() || config.tools_of(gate).any(|tool| tool == "cuda") {
        names.push(compilers::NVCC);
    }

    for variable in compilers::PROGRAM_VARIABLES {
        let Some(value) = env.text(variable) else {
            continue;
        };

        // The value is a path, which may hold spaces, or a command such as `ccache gcc -m32`.
        if Path::new(value).is_file() {
            names.push(value);
        } else {
            names.extend(
                value
                    .split_whitespace()
                    .filter(|word| !word.starts_with('-')),
            );
        }
    }
    names
}

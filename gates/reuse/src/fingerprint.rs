//! All that can change a gate's verdict, apart from the files in the checkout. A result's key, a remembered
//! pass and a build folder's history are each built on it.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use super::listing::{FileDigests, FileHashes};
use gates_config::eval::{Input, Inputs, Scope};
use gates_config::plan::commands::{PlannedCommand, planned_commands};
use gates_config::{Config, Gate, GateId};
use gates_host::cancel::CancelToken;
use gates_host::env::Env;
use gates_host::process::lookup;
use gates_host::stamp::Kind;
use gates_host::store::Home;
use gates_host::{Os, compilers, files, hash};

/// It rises when keys must no longer match those of an earlier release.
const KEY_RULES: &str = "2";

pub struct Fingerprint {
    pub inputs: Inputs,
    pub commands: Vec<PlannedCommand>,
}

impl Fingerprint {
    pub fn digest(&self) -> String {
        self.digest_of(|_| true)
    }

    fn digest_of(&self, counts: impl Fn(&Input) -> bool) -> String {
        let counted = self.inputs.0.iter().filter(|(input, _)| counts(input));
        hash::of_texts(counted.flat_map(|(input, value)| [input.id(), value.clone()]))
    }

    /// Of what decides how files are built.
    pub fn recipe(&self) -> String {
        self.digest_of(|input| !matches!(input, Input::ToolVersion(_) | Input::HookFiles))
    }

    /// Of the compilers alone.
    pub fn compilers(&self) -> String {
        self.digest_of(|input| match input {
            Input::Compiler(_) | Input::Image => true,
            Input::ToolVersion(tool) => tool == "cuda" || tool == "msvc",
            _ => false,
        })
    }

    /// Of the versions of `[tools]`, if this run has asked them all.
    pub fn versions(&self, scope: &Scope) -> Option<String> {
        let has_asked_all = scope
            .found_tools()
            .tools
            .values()
            .all(|tool| tool.version.is_some());
        has_asked_all.then(|| self.digest_of(|input| matches!(input, Input::ToolVersion(_))))
    }

    /// No result can be reused then, since that program may have changed.
    pub fn has_unknown_program(&self) -> bool {
        self.commands
            .iter()
            .any(|command| command.has_unknown_program)
    }

    pub fn runs_programs(&self) -> bool {
        self.commands
            .iter()
            .any(|command| command.program.is_some())
    }
}

/// Makes fingerprints, and hashes the files outside the checkout.
pub struct Fingerprinter {
    tmp: PathBuf,
    system_files: FileHashes,
}

impl Fingerprinter {
    pub fn new(home: &Home) -> Fingerprinter {
        Fingerprinter {
            tmp: home.tmp(),
            system_files: FileHashes::new(Path::new(""), home.system_hashes()),
        }
    }

    /// `paths` are absolute.
    pub fn marks_of<'a>(
        &self,
        paths: impl IntoIterator<Item = &'a String>,
        cancel: &CancelToken,
    ) -> io::Result<FileDigests> {
        self.system_files.marks_of(paths, cancel)
    }

    pub fn save(&self) {
        self.system_files.save();
    }

    /// `scope` is the run's, in the gate's cell. `image` is the id of the gate's image, if it has a container.
    pub fn of(
        &self,
        scope: &Scope,
        id: GateId,
        image: Option<&str>,
        cancel: &CancelToken,
    ) -> io::Result<Fingerprint> {
        let gate = scope.config.gate(id);
        let mut inputs = scope.inputs(id);
        let commands = planned_commands(scope, gate);
        inputs.0.insert(Input::KeyRules, KEY_RULES.to_owned());
        if let Some(image) = image {
            inputs.0.insert(Input::Image, image.trim().to_owned());
        }

        if gate.container.is_none() {
            for (input, paths) in self.programs(scope, gate, &commands) {
                // By content alone, since another machine may keep the same program elsewhere.
                let contents: BTreeSet<String> =
                    self.marks_of(&paths, cancel)?.into_values().collect();
                inputs.0.insert(input, hash::of_texts(contents));
            }
        }

        Ok(Fingerprint { inputs, commands })
    }

    /// The programs that the commands name, and the compilers that those would find. A program inside the
    /// root is a source or an output, and counts as that.
    fn programs(
        &self,
        scope: &Scope,
        gate: &Gate,
        commands: &[PlannedCommand],
    ) -> BTreeMap<Input, BTreeSet<String>> {
        let is_outside = |path: &Path| {
            path.is_absolute() && !path.starts_with(scope.root()) && !path.starts_with(&self.tmp)
        };

        let mut found: BTreeMap<Input, BTreeSet<String>> = BTreeMap::new();
        let mut asked = BTreeSet::new();
        let mut look_for = |input: fn(String) -> Input, name: &str, command: &PlannedCommand| {
            let own_name = Path::new(name)
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned();
            let place = name
                .contains(std::path::is_separator)
                .then(|| files::normalize(&command.dir.join(name)));
            let search = command.env.get("PATH").map(ToOwned::to_owned);
            if !asked.insert((input(own_name.clone()), place.clone(), search)) {
                return;
            }

            let mut places = Vec::new();
            if let Some(place) = place {
                places.push(place);
            } else {
                if Os::HERE == Os::Windows || lookup::is_interpreter(name) {
                    places.extend(lookup::program(name, &command.dir, &command.env));
                }
                places.extend(
                    command
                        .env
                        .folders("PATH")
                        .iter()
                        .map(|folder| folder.join(name)),
                );
            }

            if let Some(path) = places
                .iter()
                .filter(|place| is_outside(place))
                .find_map(|place| program_at(place))
            {
                found
                    .entry(input(own_name))
                    .or_default()
                    .insert(files::slashed(&path));
            }
        };

        let mut last_env = None;
        for command in commands {
            let Some(program) = &command.program else {
                continue;
            };

            look_for(Input::Program, program, command);

            // As in `make CC=/opt/gcc/bin/gcc`, or `ccache clang`.
            for value in command
                .arguments
                .iter()
                .filter_map(|word| word.rsplit('=').next())
            {
                if Path::new(value).is_absolute() || compilers::is_picked_by(value) {
                    look_for(Input::Compiler, value, command);
                }
            }

            let compilers = (
                compilers_in(&command.env, &scope.config, gate),
                command.env.get("PATH"),
            );
            if last_env.as_ref() != Some(&compilers) {
                for name in &compilers.0 {
                    look_for(Input::Compiler, name, command);
                }
                last_env = Some(compilers);
            }
        }
        found
    }
}

fn program_at(place: &Path) -> Option<PathBuf> {
    if Os::HERE == Os::Windows {
        return lookup::program(place, place.parent()?, &Env::default());
    }

    let real = if place.exists() {
        files::canonical(place).ok()?
    } else {
        return None;
    };

    let is_program = gates_host::stamp::Stamp::of(&real).ok()?.kind == Kind::Executable;
    is_program.then_some(real)
}

fn compilers_in<'a>(env: &'a Env, config: &Config, gate: &Gate) -> Vec<&'a str> {
    let mut names = compilers::defaults(Os::HERE).to_vec();

    // Where `[tools]` gives CUDA to other gates only, an upgrade of it must not rebuild this one.
    if config.tools.get("cuda").is_none() || config.tools_of(gate).any(|tool| tool == "cuda") {
        names.push(compilers::NVCC);
    }

    for value in compilers::PROGRAM_VARIABLES
        .iter()
        .filter_map(|name| env.text(name))
    {
        // It is a path, which may hold spaces, or a command such as `ccache gcc -m32`.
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

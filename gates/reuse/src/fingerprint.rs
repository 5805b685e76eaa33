//! All that can change a gate's verdict, apart from the files in the checkout. A result's key, a
//! remembered pass and a gate's record are each built on it.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use crate::git_use::{GitState, is_git_state};
use crate::listing::{FileDigests, FileHashes};
use crate::packages::Packages;
use crate::programs::{is_wrapper, outside_programs};
use gates_config::eval::{GateInputs, Input, Inputs, Scope};
use gates_config::plan::commands::{PlannedCommand, planned_commands};
use gates_config::{Gate, GateId};
use gates_host::cancel::CancelToken;
use gates_host::env::Env;
use gates_host::stamp::Stamp;
use gates_host::store::Home;
use gates_host::{compilers, files, hash, lock};

/// Raise this when keys must no longer match those of an earlier release.
const KEY_RULES: &str = "3";

pub struct Fingerprint {
    /// All that can change the verdict.
    pub inputs: Inputs,
    pub commands: Vec<PlannedCommand>,
    /// All that can change what is built.
    recipe: Inputs,
    compilers: String,
}

impl Fingerprint {
    pub fn digest(&self) -> String {
        digest_of(&self.inputs)
    }

    /// A hash of each thing that can change what is built, under the name that users know it by.
    /// They are the same whether or not the run has asked for the versions of its tools.
    pub fn recipe_inputs(&self) -> BTreeMap<String, String> {
        let inputs = self.recipe.0.iter();
        inputs
            .map(|(input, value)| (input.to_string(), value.clone()))
            .collect()
    }

    /// A digest of the gate's keys that can change what is built, as they are written.
    pub fn steps_text(&self) -> String {
        self.recipe.0[&Input::GateText].clone()
    }

    /// A digest of what can make a compile differ, though its command line and its inputs are the
    /// same.
    pub fn compilers(&self) -> String {
        self.compilers.clone()
    }

    /// Whether some command's program is known only at run time. No result can be reused then,
    /// since that program may have changed.
    pub(crate) fn has_unknown_program(&self) -> bool {
        self.commands
            .iter()
            .any(|command| command.has_unknown_program)
    }
}

fn digest_of(inputs: &Inputs) -> String {
    let inputs = inputs.0.iter();
    hash::of_texts(inputs.flat_map(|(input, value)| [input.id(), value.clone()]))
}

/// Makes fingerprints, and hashes what lies outside the checkout.
pub struct Fingerprinter {
    tmp: PathBuf,
    system_files: FileHashes,
    packages: Packages,
    /// For each digest of a compiler, whether it is a wrapper.
    wrappers: Mutex<BTreeMap<String, bool>>,
}

impl Fingerprinter {
    pub fn new(home: &Home) -> Fingerprinter {
        Fingerprinter {
            tmp: home.tmp(),
            system_files: FileHashes::new(Path::new(""), home.system_hashes()),
            packages: Packages::new(home),
            wrappers: Mutex::default(),
        }
    }

    /// `paths` are absolute.
    fn digests_of<'a>(
        &self,
        paths: impl IntoIterator<Item = &'a String>,
        cancel: &CancelToken,
    ) -> io::Result<FileDigests> {
        self.system_files.digests_of(paths, cancel)
    }

    /// As `digests_of`, where a name may also be that of a part of `git`.
    pub(crate) fn digests_at<'a>(
        &self,
        names: impl IntoIterator<Item = &'a String>,
        git: &GitState,
        cancel: &CancelToken,
    ) -> io::Result<FileDigests> {
        let (of_git, paths): (Vec<_>, Vec<_>) =
            names.into_iter().partition(|name| is_git_state(name));

        let mut digests = self.digests_of(paths, cancel)?;
        if !of_git.is_empty() {
            digests.append(&mut git.digests_of(&of_git, cancel)?);
        }
        Ok(digests)
    }

    pub fn save(&self) {
        self.system_files.save();
    }

    /// Takes a gate's fingerprint. `scope` is the run's, in the gate's cell. `image` is the id of
    /// the gate's image, if it has a container.
    pub fn of(
        &self,
        scope: &Scope,
        id: GateId,
        image: Option<&str>,
        cancel: &CancelToken,
    ) -> io::Result<Fingerprint> {
        let gate = scope.config.gate(id);
        let commands = planned_commands(scope, gate);
        let environments = environments(gate, &commands);
        let is_on_host = gate.container.is_none();

        let mut common = Inputs::default();
        common.0.insert(Input::KeyRules, KEY_RULES.to_owned());
        if let Some(image) = image {
            common.0.insert(Input::Image, image.trim().to_owned());
        }

        let mut has_wrapper = false;
        if is_on_host {
            for (input, paths) in outside_programs(scope, gate, &commands, &self.tmp) {
                let digests = self.digests_of(&paths, cancel)?;
                has_wrapper |= matches!(input, Input::Compiler(_)) && self.any_wrapper(&digests);

                // By content alone, since another machine may keep the same program elsewhere.
                let contents = BTreeSet::from_iter(digests.into_values());
                common.0.insert(input, hash::of_texts(contents));
            }
        }

        let GateInputs {
            mut key,
            mut recipe,
        } = scope.inputs(id);
        key.extend(&common);
        recipe.extend(&common);
        recipe.extend(&self.tools(scope, gate, cancel)?);

        // `[setup]` is there to change the packages.
        if is_on_host && matches!(id, GateId::Gate(_)) {
            let packages = self
                .packages
                .of(scope, &environments, &self.system_files, cancel)?;
            recipe.extend(&packages);
            if scope.config.counts_host(id) {
                key.extend(&packages);
            }
        }

        let compilers = compilers_digest(scope, id, &recipe, &environments, has_wrapper);
        Ok(Fingerprint {
            inputs: key,
            commands,
            recipe,
            compilers,
        })
    }

    fn any_wrapper(&self, compilers: &FileDigests) -> bool {
        let mut known = lock(&self.wrappers);
        compilers.iter().any(|(path, digest)| {
            *known
                .entry(digest.clone())
                .or_insert_with(|| is_wrapper(Path::new(path)))
        })
    }

    /// The gate's `[tools]`, by the content of their programs.
    fn tools(&self, scope: &Scope, gate: &Gate, cancel: &CancelToken) -> io::Result<Inputs> {
        let started = files::file_clock();
        let mut names = Vec::new();
        let mut programs = Vec::new();
        for name in scope.config.tools_of(gate) {
            if let Some(tool) = scope.found_tools().tools.get(name)
                && let Ok(stamp) = Stamp::of_target(&tool.program)
            {
                names.push(Input::Tool(name.to_owned()));
                programs.push((tool.program.clone(), stamp));
            }
        }
        if names.is_empty() {
            return Ok(Inputs::default());
        }

        let samples = self.system_files.samples_of(&programs, started, cancel)?;
        let hashes = samples.iter().map(|sample| hash::short(sample));
        Ok(Inputs(names.into_iter().zip(hashes).collect()))
    }
}

/// The environments in which the gate starts programs or looks for libraries.
fn environments<'a>(gate: &Gate, commands: &'a [PlannedCommand]) -> Vec<&'a Env> {
    let actions_use_host = gate.bundles() || gate.runs_pre_commit();

    let mut environments = Vec::new();
    for command in commands {
        if command.program.is_some() || actions_use_host {
            environments.push(&command.env);
        }
    }

    environments.dedup_by(|one, other| one.is_clone_of(other));
    environments
}

/// A compiler that is a wrapper may read any variable, and start any program.
fn compilers_digest(
    scope: &Scope,
    id: GateId,
    recipe: &Inputs,
    environments: &[&Env],
    has_wrapper: bool,
) -> String {
    // A script may set such a variable by itself.
    let may_set_variable = scope.mentions(id, compilers::reads_unseen);

    let mut counted = recipe.clone();
    counted.0.retain(|input, _| match input {
        Input::Compiler(_) | Input::Image | Input::SystemPackages | Input::CondaPackages => true,
        Input::Tool(tool) => tool == "cuda" || tool == "msvc",
        Input::PythonPackages | Input::PathPrograms => has_wrapper,
        Input::GateText => may_set_variable,
        _ => false,
    });

    let mut parts = vec![digest_of(&counted)];
    for env in environments {
        let variables =
            scope.variables_in_key(env, |name| has_wrapper || compilers::reads_unseen(name));
        parts.push(digest_of(&variables));
    }

    parts.dedup();
    hash::of_texts(parts)
}

#[cfg(test)]
mod tests {
    use gates_config::eval::{ToolFacts, testing};

    use super::*;

    const MAKE: &str = "gate = [{ name = 'g', steps = ['make'] }]";

    fn fingerprint(scope: &Scope) -> Fingerprint {
        let folder = tempfile::tempdir().unwrap();
        let mut env = Env::default();
        env.set("GATES_HOME", folder.path());

        Fingerprinter::new(&Home::locate(&env).unwrap())
            .of(scope, GateId::Gate(0), None, &CancelToken::default())
            .unwrap()
    }

    fn compilers(config: &str, variables: &[(&str, &str)]) -> String {
        fingerprint(&testing::scope(config, variables)).compilers()
    }

    #[test]
    fn a_compile_differs_by_the_variables_that_no_command_line_shows() {
        let plain = compilers(MAKE, &[]);
        assert_eq!(plain, compilers(MAKE, &[("CFLAGS", "-O1"), ("OTHER", "1")]));
        assert_eq!(
            plain,
            compilers(&MAKE.replace("'make'", "'make', 'make all'"), &[])
        );

        assert_ne!(plain, compilers(MAKE, &[("CPATH", "/x")]));
        assert_ne!(plain, compilers(&format!("env.OMPI_CC = 'x'\n{MAKE}"), &[]));
        assert_ne!(plain, compilers(&MAKE.replace("make", "CL=/O2 make"), &[]));
    }

    #[test]
    fn every_variable_counts_for_a_compiler_that_is_a_script() {
        let folder = tempfile::tempdir().unwrap();
        let script = folder.path().join("mycc.cmd");
        std::fs::write(&script, "#!/bin/sh\n").unwrap();
        files::set_mode(&std::fs::File::open(&script).unwrap(), 0o755).unwrap();

        let compiler = ("CC", script.to_str().unwrap());
        assert_ne!(
            compilers(MAKE, &[compiler]),
            compilers(MAKE, &[compiler, ("OTHER", "1")])
        );
    }

    #[test]
    fn a_recipe_knows_a_tool_by_its_program_and_not_by_its_version() {
        let folder = tempfile::tempdir().unwrap();
        let program = folder.path().join("ninja");
        let recipe = |content: &str, version: Option<&str>| {
            std::fs::write(&program, content).unwrap();
            let tool = ToolFacts {
                version: version.map(str::to_owned),
                program: program.clone(),
                ..ToolFacts::default()
            };

            let scope = testing::scope(&format!("tools.ninja = '*'\n{MAKE}"), &[]);
            let scope = scope.with_facts(|facts| {
                facts.found_tools.tools.insert("ninja".to_owned(), tool);
            });
            fingerprint(&scope).recipe_inputs()
        };

        assert_eq!(recipe("a", None), recipe("a", Some("1.0.0")));
        assert_ne!(
            recipe("a", None)["the tool ninja"],
            recipe("b", None)["the tool ninja"]
        );
    }
}

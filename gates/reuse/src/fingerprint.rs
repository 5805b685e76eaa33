//! All that can change a gate's verdict, apart from the files in the checkout. A result's key, a
//! remembered pass and a build folder's history are each built on it.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use crate::listing::{FileDigests, FileHashes};
use crate::programs::outside_programs;
use gates_config::GateId;
use gates_config::eval::{Input, Inputs, Scope};
use gates_config::plan::commands::{PlannedCommand, planned_commands};
use gates_host::cancel::CancelToken;
use gates_host::hash;
use gates_host::store::Home;

/// Raise this when keys must no longer match those of an earlier release.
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

    /// A digest of what decides how files are built.
    pub fn recipe(&self) -> String {
        self.digest_of(|input| !matches!(input, Input::ToolVersion(_) | Input::HookFiles))
    }

    /// A digest of the compilers alone.
    pub fn compilers(&self) -> String {
        self.digest_of(|input| match input {
            Input::Compiler(_) | Input::Image => true,
            Input::ToolVersion(tool) => tool == "cuda" || tool == "msvc",
            _ => false,
        })
    }

    /// A digest of the versions of `[tools]`, if this run has asked them all.
    pub fn versions(&self, scope: &Scope) -> Option<String> {
        let has_asked_all = scope
            .found_tools()
            .tools
            .values()
            .all(|tool| tool.version.is_some());
        has_asked_all.then(|| self.digest_of(|input| matches!(input, Input::ToolVersion(_))))
    }

    /// Whether some command's program is known only at run time. No result can be reused then,
    /// since that program may have changed.
    pub(crate) fn has_unknown_program(&self) -> bool {
        self.commands
            .iter()
            .any(|command| command.has_unknown_program)
    }

    pub(crate) fn runs_programs(&self) -> bool {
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
    pub(crate) fn digests_of<'a>(
        &self,
        paths: impl IntoIterator<Item = &'a String>,
        cancel: &CancelToken,
    ) -> io::Result<FileDigests> {
        self.system_files.digests_of(paths, cancel)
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
        let mut inputs = scope.inputs(id);
        let commands = planned_commands(scope, gate);
        inputs.0.insert(Input::KeyRules, KEY_RULES.to_owned());
        if let Some(image) = image {
            inputs.0.insert(Input::Image, image.trim().to_owned());
        }

        if gate.container.is_none() {
            for (input, paths) in outside_programs(scope, gate, &commands, &self.tmp) {
                // By content alone, since another machine may keep the same program elsewhere.
                let contents: BTreeSet<String> =
                    self.digests_of(&paths, cancel)?.into_values().collect();
                inputs.0.insert(input, hash::of_texts(contents));
            }
        }

        Ok(Fingerprint { inputs, commands })
    }
}

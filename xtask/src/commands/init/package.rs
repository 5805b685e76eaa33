//! The two gates that turn a build into an archive.

use tracing::debug;

use super::literal::{long_command, string};
use super::new_config::{NewConfig, NewGate};
use super::scan::Scan;

/// What the gates `pre-package` and `package` need to know of a build.
pub(super) struct Packaging {
    /// The parent of `vars.stage`, which is the folder that gets packed.
    pub(super) staging_folder: &'static str,
    /// The tools and the further lines of the gate `pre-package`.
    pub(super) tools: Vec<&'static str>,
    pub(super) keys: Vec<String>,
    /// The `when` of both gates.
    pub(super) condition: Option<&'static str>,
    /// The steps that fill `vars.stage`, as TOML values.
    pub(super) gather_steps: Vec<String>,
    /// `false` if the package may hold nothing to bundle or audit, such as only scripts.
    pub(super) has_code: bool,
    /// The `search` of the `bundle` step, as a TOML value.
    pub(super) bundle_search: Option<&'static str>,
}

impl Packaging {
    pub(super) fn in_build_folder(scan: &Scan) -> Packaging {
        Packaging::staged_in(scan, "build/stage", "build/gates-stage")
    }

    /// Picks a folder that the gates may empty: `usual`, unless the project has one of that name.
    pub(super) fn staged_in(scan: &Scan, usual: &'static str, other: &'static str) -> Packaging {
        let mut staging_folder = usual;
        if scan.root.join(usual).exists() {
            debug!("staging the package in {other}, since {usual} exists and must not be emptied");
            staging_folder = other;
        }

        Packaging {
            staging_folder,
            tools: Vec::new(),
            keys: Vec::new(),
            condition: None,
            gather_steps: Vec::new(),
            has_code: true,
            bundle_search: None,
        }
    }

    pub(super) fn add_to(self, config: &mut NewConfig, scan: &Scan) {
        let tag = r#"tag = { default = "dev", help = "Version in the package name" }"#;
        config.params.insert(0, tag.to_owned());

        config.vars.extend([
            format!("name = {}", string(&scan.name)),
            format!(r#"stage = "{}/{{{{ vars.name }}}}""#, self.staging_folder),
            r#"package = "dist/{{ vars.name }}-{{ params.tag }}-{{ os }}.tar.gz""#.to_owned(),
        ]);
        config.folders.extend([self.staging_folder, "dist"]);

        config.add_gate(self.gathering_gate());
        config.add_gate(self.archiving_gate(config));
    }

    fn gate(&self, name: &'static str, help: &str) -> NewGate {
        let mut gate = NewGate::new(name, help);
        if let Some(condition) = self.condition {
            gate.add_key(format!("when = {}", string(condition)));
        }
        gate
    }

    fn gathering_gate(&self) -> NewGate {
        let mut gate = self.gate("pre-package", "Gather what is shipped");
        gate.add_tools(&self.tools);
        for key in &self.keys {
            gate.add_key(key);
        }

        let staging_folder = self.staging_folder;
        gate.add_command(&format!(
            "rm -rf {staging_folder}; mkdir -p {{{{ vars.stage }}}}"
        ));
        for step in &self.gather_steps {
            gate.add_step(step);
        }

        if self.has_code {
            let mut keys = r#"dir = "{{ vars.stage }}""#.to_owned();
            if let Some(search) = self.bundle_search {
                keys += &format!(", search = {search}");
            }
            gate.add_step(format!("{{ bundle = {{ {keys} }} }}"));
        } else {
            gate.add_command("for made in {{ vars.stage }}/*; do test -e $made; done # Not empty");
        }
        gate
    }

    fn archiving_gate(&self, config: &NewConfig) -> NewGate {
        let mut gate = self.gate("package", "Make the archive that users download");
        gate.add_key(r#"artifacts = ["{{ vars.package }}*"]"#);

        gate.add_step(r#"{ archive = { from = "{{ vars.stage }}", to = "{{ vars.package }}" } }"#);
        if self.has_code {
            gate.add_step(audit_step(config, "{{ vars.package }}", None));
        }
        gate
    }
}

/// The steps that configure a build, with these words, and then run the other commands.
pub(super) fn build_steps(configure: &[String], commands: &[String]) -> Vec<String> {
    let mut steps = vec![long_command(configure)];
    steps.extend(commands.iter().map(|command| string(command)));
    steps
}

/// The line of `[env]` with which the programs find the package's libraries wherever it is unpacked.
pub(super) fn run_path_entry(run_path: &str) -> String {
    format!("LD_RUN_PATH = \"{run_path}\" # Where programs look for the package's libraries")
}

/// The step that audits `package`, and the GPU architectures that were asked for.
pub(super) fn audit_step(config: &NewConfig, package: &str, more_keys: Option<&str>) -> String {
    let mut keys = vec![format!("from = {}", string(package))];
    if config.has_archs_param && config.ships_cuda() {
        let archs = if config.has_cuda_param {
            "{{ params.archs if params.cuda else '' }}"
        } else {
            "{{ params.archs }}"
        };
        keys.push(format!("archs = {}", string(archs)));
    }
    keys.extend(more_keys.map(str::to_owned));

    format!("{{ audit = {{ {} }} }}", keys.join(", "))
}

//! The two gates that turn a build into an archive.

use tracing::debug;

use super::cuda;
use super::literal::string;
use super::new_config::{NewConfig, NewGate};
use super::scan::Scan;

/// What the gates `pre-package` and `package` need to know of a build.
pub(super) struct Packaging {
    /// The parent of `vars.stage`, which is the folder that gets packed.
    pub(super) staging_folder: &'static str,
    /// The steps that fill `vars.stage`, as TOML values.
    pub(super) gather_steps: Vec<String>,
    /// The tools that `gather_steps` need.
    pub(super) tools: Vec<&'static str>,
    /// `false` for a header-only library, which leaves nothing to bundle or audit.
    pub(super) has_binaries: bool,
    /// The `search` of the `bundle` step, as a TOML value.
    pub(super) bundle_search: Option<&'static str>,
}

impl Packaging {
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
        config.add_gate(self.archiving_gate(config, scan));
    }

    fn gathering_gate(&self) -> NewGate {
        let mut gate = NewGate::new("pre-package", "Gather what is shipped");
        gate.add_tools(&self.tools);

        gate.add_command(&format!("rm -rf {}", self.staging_folder));
        for step in &self.gather_steps {
            gate.add_step(step);
        }

        if self.has_binaries {
            let mut keys = r#"dir = "{{ vars.stage }}""#.to_owned();
            if let Some(search) = self.bundle_search {
                keys += &format!(", search = {search}");
            }
            gate.add_step(format!("{{ bundle = {{ {keys} }} }}"));
        }
        gate
    }

    fn archiving_gate(&self, config: &NewConfig, scan: &Scan) -> NewGate {
        let mut gate = NewGate::new("package", "Make the archive that users download");
        gate.add_key(r#"artifacts = ["{{ vars.package }}*"]"#);

        gate.add_step(r#"{ archive = { from = "{{ vars.stage }}", to = "{{ vars.package }}" } }"#);
        if self.has_binaries {
            gate.add_step(audit_step(config, scan, "{{ vars.package }}"));
        }
        gate
    }
}

/// An install command and two checks on it. The command alone would pass even if it put nothing
/// into `vars.stage`, or put files beside it.
pub(super) fn install_steps(command: &str, staging_folder: &str) -> Vec<String> {
    let stage = "{{ vars.stage }}";
    let is_filled =
        format!("test -d {stage} || {{ echo nothing was installed into {stage}; false; }}");
    let has_no_strays = format!(
        "for made in {staging_folder}/*; do test $made = {stage} || \
         {{ echo $made is installed outside the prefix; false; }}; done"
    );

    vec![string(command), string(&is_filled), string(&has_no_strays)]
}

/// Picks a folder that the gates may empty: `usual`, unless the project has one of that name.
pub(super) fn unused_folder(scan: &Scan, usual: &'static str, other: &'static str) -> &'static str {
    if scan.root.join(usual).exists() {
        debug!("staging the package in {other}, since {usual} exists and must not be emptied");
        return other;
    }

    usual
}

/// The step that audits `package`, and its GPU architectures if the config chooses them.
pub(super) fn audit_step(config: &NewConfig, scan: &Scan, package: &str) -> String {
    let mut keys = format!("from = {}", string(package));
    if config.has_archs_param && cuda::has_kernels(scan) {
        keys += r#", archs = "{{ params.archs }}""#;
    }

    format!("{{ audit = {{ {keys} }} }}")
}

//! The two gates that turn a build into an archive.

use super::new_config::{NewConfig, NewGate, string};
use super::scan::Scan;

pub struct Packaging {
    /// The folder in which the package's own is gathered.
    pub stage: &'static str,
    /// The steps that fill `vars.stage`.
    pub gather: Vec<String>,
    pub tools: Vec<&'static str>,
    /// Not so for a library of headers.
    pub has_binaries: bool,
    /// Keys of `bundle` besides `dir`, each after a comma.
    pub bundle_keys: &'static str,
    /// Whether the build takes its GPU architectures from `params.archs`.
    pub follows_archs: bool,
}

impl Packaging {
    pub fn add_to(self, config: &mut NewConfig, scan: &Scan) {
        config.params.insert(0, r#"tag = { default = "dev", help = "Version in the package name" }"#.to_owned());
        config.vars.extend([
            format!("name = {}", string(&scan.name)),
            format!(r#"stage = "{}/{{{{ vars.name }}}}""#, self.stage),
            r#"package = "dist/{{ vars.name }}-{{ params.tag }}-{{ os }}.tar.gz""#.to_owned(),
        ]);
        config.folders.extend([self.stage, "dist"]);

        let mut stage = NewGate::new("pre-package", "Gather what is shipped");
        stage.needs_tools(&self.tools);
        stage.run("rm -rf {{ vars.stage }}");
        for step in self.gather {
            stage.step(step);
        }
        if self.has_binaries {
            stage.step(format!(r#"{{ bundle = {{ dir = "{{{{ vars.stage }}}}"{} }} }}"#, self.bundle_keys));
        }
        config.add(stage);

        let mut package = NewGate::new("package", "Make the archive that users download");
        package.key(r#"artifacts = ["{{ vars.package }}*"]"#);
        package.step(r#"{ archive = { from = "{{ vars.stage }}", to = "{{ vars.package }}" } }"#);
        if self.has_binaries {
            package.step(audit_step("{{ vars.package }}", self.follows_archs));
        }
        config.add(package);
    }
}

/// An install that finds nothing to install passes, so a step after it must not.
pub fn require_staged_files() -> String {
    string("test -d {{ vars.stage }} || { echo nothing was installed into {{ vars.stage }}; false; }")
}

pub fn audit_step(package: &str, follows_archs: bool) -> String {
    let archs = if follows_archs { r#", archs = "{{ params.archs }}""# } else { "" };
    format!("{{ audit = {{ from = {}{archs} }} }}", string(package))
}

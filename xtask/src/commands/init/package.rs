//! The two gates that turn a build into an archive.

use super::cuda;
use super::new_config::{NewConfig, NewGate, string};
use super::scan::Scan;

pub struct Packaging {
    /// The parent of `vars.stage`, which is the folder that gets packed.
    pub stage: &'static str,
    /// The steps that fill `vars.stage`.
    pub gather: Vec<String>,
    pub tools: Vec<&'static str>,
    /// `false` for a header-only library, which leaves nothing to bundle or audit.
    pub has_binaries: bool,
    /// Keys of `bundle` besides `dir`, each after a comma.
    pub bundle_keys: &'static str,
}

impl Packaging {
    pub fn add_to(self, config: &mut NewConfig, scan: &Scan) {
        config.params.insert(
            0,
            r#"tag = { default = "dev", help = "Version in the package name" }"#.to_owned(),
        );
        config.vars.extend([
            format!("name = {}", string(&scan.name)),
            format!(r#"stage = "{}/{{{{ vars.name }}}}""#, self.stage),
            r#"package = "dist/{{ vars.name }}-{{ params.tag }}-{{ os }}.tar.gz""#.to_owned(),
        ]);
        config.folders.extend([self.stage, "dist"]);

        let mut stage = NewGate::new("pre-package", "Gather what is shipped");
        stage.needs_tools(&self.tools);
        stage.run(&format!("rm -rf {}", self.stage));
        for step in self.gather {
            stage.step(step);
        }

        if self.has_binaries {
            stage.step(format!(
                r#"{{ bundle = {{ dir = "{{{{ vars.stage }}}}"{} }} }}"#,
                self.bundle_keys
            ));
        }

        config.add(stage);

        let mut package = NewGate::new("package", "Make the archive that users download");
        package.key(r#"artifacts = ["{{ vars.package }}*"]"#);
        package.step(r#"{ archive = { from = "{{ vars.stage }}", to = "{{ vars.package }}" } }"#);
        if self.has_binaries {
            package.step(audit_step(config, scan, "{{ vars.package }}"));
        }
        config.add(package);
    }
}

/// An install and its checks. It passes even if it has put nothing into `vars.stage`, or some files beside it.
pub fn install_steps(command: &str, stage: &str) -> Vec<String> {
    vec![
        string(command),
        string(
            "test -d {{ vars.stage }} || { echo nothing was installed into {{ vars.stage }}; false; }",
        ),
        string(&format!(
            "for made in {stage}/*; do test $made = {{{{ vars.stage }}}} || {{ echo $made is installed outside the prefix; false; }}; done"
        )),
    ]
}

/// `usual`, unless the project has a folder of that name: the gates empty it.
pub fn unused_folder(scan: &Scan, usual: &'static str, other: &'static str) -> &'static str {
    if scan.root.join(usual).exists() {
        other
    } else {
        usual
    }
}

pub fn audit_step(config: &NewConfig, scan: &Scan, package: &str) -> String {
    let archs = if config.has_param("archs") && cuda::has_kernels(scan) {
        r#", archs = "{{ params.archs }}""#
    } else {
        ""
    };
    format!("{{ audit = {{ from = {}{archs} }} }}", string(package))
}

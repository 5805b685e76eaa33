//! The gates of a project that make builds.

mod dry_run;

use self::dry_run::DryRun;
use super::cuda;
use super::new_config::{NewConfig, NewGate, list, string};
use super::package::{Packaging, require_staged_files};
use super::scan::Scan;

pub struct Makefile {
    text: String,
}

impl Makefile {
    pub fn find(scan: &Scan) -> Option<Makefile> {
        let text = ["GNUmakefile", "makefile", "Makefile"].into_iter().find_map(|name| scan.read(name))?;
        Some(Makefile { text })
    }

    /// Such a Makefile drives the whole build, whatever else is there.
    pub fn has_targets_for_gates(&self) -> bool {
        // CMake's own has a `package` too, after a build in the source folder.
        (self.has_target("package") || self.has_target("build-deps")) && !self.text.starts_with("# CMAKE generated")
    }

    fn has_target(&self, target: &str) -> bool {
        for line in self.text.lines() {
            let Some((names, rest)) = line.split_once(':') else { continue };
            let is_rule = !rest.starts_with('=') && !names.starts_with(['\t', '.', '#']) && !names.contains('=');
            if is_rule && names.split_whitespace().any(|name| name == target) {
                return true;
            }
        }
        false
    }

    fn uses_variable(&self, name: &str) -> bool {
        self.text.contains(&format!("$({name})")) || self.text.contains(&format!("${{{name}}}"))
    }
}

pub fn config_by_targets(scan: &Scan, makefile: &Makefile) -> NewConfig {
    let mut config = NewConfig::new("make", scan);
    let uses_cuda = makefile.text.contains("nvcc");
    if uses_cuda {
        cuda::add_toolkit(&mut config, makefile.text.split_whitespace());
    }
    if makefile.has_target("build-deps") {
        config.add(gate_for_target("build-deps", "Build the third-party code"));
    }
    if makefile.has_target("build") {
        config.add_check(gate_for_target("build", "Compile everything"));
    } else {
        config.add_check(build_gate());
    }
    add_tests(&mut config, makefile, uses_cuda);
    if makefile.has_target("pre-package") {
        config.add(gate_for_target("pre-package", "Gather what is shipped"));
    }
    if makefile.has_target("package") {
        config.add(gate_for_target("package", "Make what users download"));
    }
    config
}

fn gate_for_target(target: &'static str, help: &str) -> NewGate {
    let mut gate = NewGate::new(target, help);
    gate.run(&format!("make {target}"));
    gate
}

/// It has no `sources`, since make leaves its objects among them.
fn build_gate() -> NewGate {
    let mut build = NewGate::new("build", "Compile everything");
    build.run("make -j {{ jobs }}");
    build
}

fn add_tests(config: &mut NewConfig, makefile: &Makefile, needs_gpu: bool) {
    let Some(target) = ["test", "check"].into_iter().find(|target| makefile.has_target(target)) else {
        return config.warn("no test is run, since the Makefile has no target `test` or `check`");
    };
    let mut test = NewGate::new("test", "Run the tests");
    test.run(&format!("make {target}"));
    config.add_tests(test, needs_gpu);
}

pub fn config(scan: &Scan, makefile: &Makefile) -> NewConfig {
    let mut config = NewConfig::new("make", scan);
    let dry_run = DryRun::of(scan);
    let commands = dry_run.as_ref().map_or("", |dry_run| &dry_run.text);
    let words = || makefile.text.split_whitespace().chain(commands.split_whitespace());
    let uses_cuda = words().any(|word| word.contains("nvcc"));
    let follows_archs = uses_cuda && commands.contains(".cu") && !words().any(cuda::is_arch_flag);

    if uses_cuda {
        cuda::add_toolkit(&mut config, words());
    }
    if follows_archs {
        // In one flag nvcc takes one architecture. It adds the PTX, with which later GPUs run the code too.
        config.params.push(r#"archs = { default = "75", help = "The oldest CUDA architecture" }"#.to_owned());
        config.env.push(
            r#"NVCC_APPEND_FLAGS = "{{ env.NVCC_APPEND_FLAGS | default('') }} -arch=sm_{{ params.archs }}""#.to_owned(),
        );
    }
    config.uses_compiler_cache = true;
    let mut build = build_gate();
    build.key("wrap-compilers = true # Through the compiler cache");
    config.add_check(build);
    add_tests(&mut config, makefile, uses_cuda);

    let products = dry_run.map(|dry_run| dry_run.products);
    match gather(makefile, &products) {
        Ok(gather) => {
            let has_binaries = products.is_ok_and(|products| !products.is_empty());
            // Not under build/, since a folder of that name would make a target `build` look up to date.
            Packaging { stage: "dist/stage", gather, tools: Vec::new(), has_binaries, bundle_keys: "", follows_archs }
                .add_to(&mut config, scan);
        }
        Err(why) => config.warn(format!("no package is made, since {why}; add a gate with `copy` and `archive`")),
    }
    config
}

/// The steps that fill the package's folder.
fn gather(makefile: &Makefile, products: &Result<Vec<String>, String>) -> Result<Vec<String>, String> {
    let prefix = ["PREFIX", "prefix"].into_iter().find(|name| makefile.uses_variable(name));
    // Without DESTDIR, nothing says that an install stays out of the system's folders.
    if makefile.has_target("install") && makefile.uses_variable("DESTDIR") {
        let prefix = prefix.map(|name| format!(" {name}=/")).unwrap_or_default();
        // Relative where it can be, since few Makefiles quote it and the root's path may hold a space.
        let root = if makefile.uses_variable("MAKE") { "{{ root }}/" } else { "" };
        let install = format!("make install DESTDIR={root}{{{{ vars.stage }}}}{prefix}");
        return Ok(vec![string(&install), require_staged_files()]);
    }
    match products {
        Ok(products) if products.is_empty() => Err("`make --dry-run` shows no program or library".to_owned()),
        Ok(products) => {
            Ok(vec![format!(r#"{{ copy = {{ from = {}, into = "{{{{ vars.stage }}}}" }} }}"#, list(products))])
        }
        Err(why) => Err(why.clone()),
    }
}

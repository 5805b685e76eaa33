//! The gates of a project that make builds.

mod dry_run;
mod makefile;
mod shipping;

use self::dry_run::{DryRun, Sandbox};
pub use self::makefile::Makefile;
use super::cuda;
use super::new_config::{NewConfig, NewGate};
use super::scan::Scan;

/// What is known of a project's build.
struct Build<'a> {
    scan: &'a Scan<'a>,
    makefile: &'a Makefile,
    sandbox: Result<Sandbox<'a>, String>,
    /// `make`, with the variables that every call needs.
    make: String,
}

impl Build<'_> {
    fn dry_run(&self, arguments: &[&str]) -> Result<DryRun, String> {
        self.sandbox
            .as_ref()
            .map_err(String::clone)?
            .dry_run(arguments)
    }

    /// The first usual target that compiles something, with its dry run. `None` is the default one, which may just print help.
    fn choose_target(&self) -> (Option<&'static str>, Result<DryRun, String>) {
        let mut targets = vec![None, Some("all"), Some("build")];
        if self.makefile.has_targets_for_gates() {
            targets.rotate_right(1);
        }

        targets.retain(|target| target.is_none_or(|name| self.makefile.has_target(name)));
        let first = self.dry_run(targets[0].as_slice());
        if !first.as_ref().is_ok_and(DryRun::compiles) {
            for &target in &targets[1..] {
                let dry_run = self.dry_run(target.as_slice());
                if dry_run.as_ref().is_ok_and(DryRun::compiles) {
                    return (target, dry_run);
                }
            }
        }
        (targets[0], first)
    }

    fn gate_for(&self, name: &'static str, help: &str, target: &str) -> NewGate {
        let mut gate = NewGate::new(name, help);
        gate.run(&format!("{} {}", self.make, self.makefile.goal(target)));
        gate
    }
}

pub fn config(scan: &Scan, makefile: &Makefile) -> NewConfig {
    let mut config = NewConfig::new("make", scan);
    let sandbox = Sandbox::of(scan)
        .map_err(|error| format!("the project could not be copied for a dry run: {error}"));
    let mut build = Build {
        scan,
        makefile,
        sandbox,
        make: "make".to_owned(),
    };
    let (target, dry_run) = build.choose_target();
    let dry_run = dry_run.unwrap_or_else(|reason| {
        config.warn(reason);
        DryRun::default()
    });
    if !dry_run.compiles() {
        config.warn("make was not seen to compile anything, so check that the gate `build` builds your project");
    }
    let words = || makefile.text.split_whitespace().chain(dry_run.words());
    let uses_cuda = words().any(|word| word.contains("nvcc"));
    if uses_cuda {
        cuda::add_toolkit(&mut config, words());
        for (name, rest) in makefile.fixed_toolkit_paths() {
            build.make += &format!(" {name}={{{{ cuda.root }}}}{rest}");
        }
    }

    if uses_cuda
        && dry_run.words().any(|word| word.ends_with(".cu"))
        && !words().any(cuda::is_arch_flag)
    {
        // In one flag nvcc takes one architecture. It adds the PTX, with which later GPUs run the code too.
        cuda::add_archs_param(&mut config, "75");
        let flags = "{{ env.NVCC_APPEND_FLAGS | default('') }} -arch=sm_{{ params.archs }}";
        config.env.push(format!("NVCC_APPEND_FLAGS = \"{flags}\""));
    }

    if makefile.has_target("build-deps") {
        config.add(build.gate_for("build-deps", "Build the third-party code", "build-deps"));
    }

    config.uses_compiler_cache = true;
    config.add_check(build_gate(&build, target));
    add_tests(&mut config, &build, uses_cuda);
    if makefile.has_target("pre-package") && makefile.has_target("package") {
        config.add(build.gate_for("pre-package", "Gather what is shipped", "pre-package"));
    }

    if makefile.has_target("package") {
        config.add(build.gate_for("package", "Make what users download", "package"));
    } else {
        shipping::add_to(&mut config, &build, &dry_run);
    }
    config
}

/// It has no `sources`, since make leaves its objects among them.
fn build_gate(build: &Build, target: Option<&str>) -> NewGate {
    let mut gate = NewGate::new("build", "Compile everything");
    gate.key("wrap-compilers = true # Through the compiler cache");
    let goal = target
        .map(|target| format!(" {}", build.makefile.goal(target)))
        .unwrap_or_default();

    // A Makefile that drives other tools leaves it to them to use the cores.
    let jobs = if build.makefile.has_targets_for_gates() {
        ""
    } else {
        " -j {{ jobs }}"
    };

    gate.run(&format!("{}{jobs}{goal}", build.make));
    gate
}

fn add_tests(config: &mut NewConfig, build: &Build, needs_gpu: bool) {
    let Some(target) = ["test", "check"]
        .into_iter()
        .find(|target| build.makefile.has_target(target))
    else {
        config.warn("no test is run, since the Makefile has no target `test` or `check`");
        return;
    };

    let mut test = build.gate_for("test", "Run the tests", target);
    if let Ok(dry_run) = build.dry_run(&[target])
        && !dry_run.runs_something()
    {
        if dry_run.products.iter().any(|program| program == target) {
            test.run(&format!("./{target}"));
        } else {
            config.warn(format!(
                "`make {target}` was not seen to run anything, so check that the gate `test` does"
            ));
        }
    }

    config.add_tests(test, needs_gpu);
}

//! The gates of a project that make builds.
//!
//! `makefile` reads what the text shows. For the rest, `sandbox` has make do dry runs, which
//! `dry_run` reads. `shipping` makes a package where the Makefile has no target for one.

mod dry_run;
mod makefile;
mod sandbox;
mod shipping;

use std::fmt;

use gates_host::compilers::NVCC;
use tracing::debug;

use self::dry_run::DryRun;
pub(super) use self::makefile::Makefile;
use self::makefile::ToolkitPath;
use self::sandbox::Sandbox;
use super::new_config::{BuildSystem, NewConfig, NewGate};
use super::scan::Scan;
use super::warning::{DryRunError, Warning};
use super::{builds, cuda, test_gates};

const GPU_TEST_TARGETS: [&str; 4] = ["gpu-test", "test-gpu", "test_gpu", "check-gpu"];

pub(super) fn config(scan: &Scan, makefile: &Makefile) -> NewConfig {
    let mut config = NewConfig::new(BuildSystem::Make, scan);
    config.uses_compiler_cache = true;

    let mut build = Build::examine(&mut config, scan, makefile);
    if build.words().any(|word| word.contains(NVCC)) {
        debug!("asking for a CUDA toolkit, since the Makefile or its dry run names nvcc");
        build.add_cuda(&mut config);
    }

    if makefile.has_target("build-deps") {
        config.add_gate(build.gate_for_target("build-deps", "Build the third-party code"));
    }
    config.add_check(build.build_gate());
    build.add_test_gate(&mut config);
    build.add_package_gates(&mut config);

    config
}

/// The target that the gate `build` makes.
#[derive(Clone, Copy)]
enum BuildTarget {
    /// The Makefile's default one, which may just print help.
    Default,
    Named(&'static str),
}

impl BuildTarget {
    /// The usual targets that the Makefile has, with the likeliest first. There is at least one.
    fn candidates(makefile: &Makefile) -> Vec<BuildTarget> {
        let all = BuildTarget::Named("all");
        let build = BuildTarget::Named("build");

        let mut targets = if makefile.has_targets_for_gates() {
            vec![build, BuildTarget::Default, all]
        } else {
            vec![BuildTarget::Default, all, build]
        };

        // The gate `test` would run the tests a second time.
        if makefile.tests_by_default() {
            targets.extend([BuildTarget::Named("library"), BuildTarget::Named("lib")]);
            targets.sort_by_key(|target| matches!(target, BuildTarget::Default));
        }

        targets.retain(|target| match target {
            BuildTarget::Default => true,
            BuildTarget::Named(name) => makefile.has_target(name),
        });
        targets
    }

    fn dry_run(self, sandbox: &Sandbox) -> Result<DryRun, DryRunError> {
        match self {
            BuildTarget::Default => sandbox.dry_run(&[]),
            BuildTarget::Named(name) => sandbox.dry_run(&[name]),
        }
    }
}

impl fmt::Display for BuildTarget {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            BuildTarget::Default => f.write_str("the default target"),
            BuildTarget::Named(name) => write!(f, "the target {name}"),
        }
    }
}

/// The first target that compiles something, or else the first of all, with its dry run.
fn choose_target(
    sandbox: &Sandbox,
    targets: &[BuildTarget],
) -> (BuildTarget, Result<DryRun, DryRunError>) {
    let first = targets[0].dry_run(sandbox);
    if first.as_ref().is_ok_and(DryRun::compiles) {
        debug!("building {}, since it compiles something", targets[0]);
        return (targets[0], first);
    }

    for &target in &targets[1..] {
        let dry_run = target.dry_run(sandbox);
        if dry_run.as_ref().is_ok_and(DryRun::compiles) {
            debug!("building {target}, since it is the first that compiles something");
            return (target, dry_run);
        }
    }

    debug!(
        "building {}, though it was not seen to compile anything",
        targets[0]
    );
    (targets[0], first)
}

/// What is known of a project's build.
struct Build<'a> {
    scan: &'a Scan<'a>,
    makefile: &'a Makefile,
    /// `None` if the project could not be copied.
    sandbox: Option<Sandbox<'a>>,
    target: BuildTarget,
    /// What make does for `target`. Empty if make could not be asked.
    dry_run: DryRun,
    /// The command `make`, with the variables that every call needs.
    make: String,
}

impl<'a> Build<'a> {
    /// Finds the target that builds the project, and warns if that is in doubt.
    fn examine(config: &mut NewConfig, scan: &'a Scan, makefile: &'a Makefile) -> Build<'a> {
        let targets = BuildTarget::candidates(makefile);

        let mut sandbox = None;
        let (target, dry_run) = match Sandbox::of(scan, makefile.mentions(NVCC)) {
            Ok(copy) => choose_target(sandbox.insert(copy), &targets),
            Err(error) => (targets[0], Err(DryRunError::CannotCopy(error))),
        };

        let dry_run = dry_run.unwrap_or_else(|error| {
            config.warn(Warning::NoDryRun(error));
            DryRun::default()
        });
        if !dry_run.compiles() {
            config.warn(Warning::MakeCompilesNothing);
        }

        let mut make = "make".to_owned();
        if !scan.folder.is_empty() {
            make += &format!(" -C {}", scan.source_argument());
        }

        Build {
            scan,
            makefile,
            sandbox,
            target,
            dry_run,
            make,
        }
    }

    /// The dry run of another goal. `None` if make cannot tell, for which the debug log has the
    /// reason.
    fn try_dry_run(&self, arguments: &[&str]) -> Option<DryRun> {
        self.sandbox.as_ref()?.dry_run(arguments).ok()
    }

    /// The words of the Makefile and of the build's commands.
    fn words(&self) -> impl Iterator<Item = &str> {
        self.makefile.words().chain(self.dry_run.words())
    }

    fn add_cuda(&mut self, config: &mut NewConfig) {
        let mut toolkit = cuda::Toolkit::for_words(self.words());
        let archs = self.dry_run.words().filter(|word| cuda::names_arch(word));
        toolkit.fixed_archs = archs.map(str::to_owned).collect();
        toolkit.add_to(config, self.scan);

        for ToolkitPath { variable, rest } in self.makefile.fixed_toolkit_paths() {
            debug!("overriding {variable}, which the Makefile ties to /usr/local/cuda");
            self.make += &format!(" {variable}={{{{ cuda.root }}}}{rest}");
        }

        if !self.dry_run.words().any(|word| word.ends_with(".cu")) {
            debug!("adding no param archs, since make was not seen to compile a .cu file");
            return;
        }
        if self.words().any(cuda::is_arch_flag) {
            debug!("adding no param archs, since the Makefile chooses its GPU architectures");
            return;
        }

        // `-arch` takes one architecture. It adds the PTX, with which later GPUs run the code too.
        cuda::add_archs_param(config, "80");
        let flags = "{{ env.NVCC_APPEND_FLAGS | default('') }}\
                     {{ ' -arch=sm_' ~ params.archs if params.archs else '' }}";
        config.env.push(format!("NVCC_APPEND_FLAGS = \"{flags}\""));
    }

    /// Otherwise what make builds would count among the gate's `sources`.
    fn builds_only_ignored_files(&self) -> bool {
        let mut built = self.dry_run.products.clone();
        if self.dry_run.words().any(|word| word == "-c") {
            built.push(self.scan.build_file("any.o"));
        }
        !built.is_empty() && !built.iter().any(|file| self.scan.can_commit(file))
    }

    fn build_gate(&self) -> NewGate {
        let mut command = self.make.clone();

        // A Makefile that drives other tools leaves it to them to use the cores.
        if !self.makefile.has_targets_for_gates() {
            command += " -j {{ jobs }}";
        }
        if let BuildTarget::Named(name) = self.target {
            command += &format!(" {}", self.makefile.goal(name));
        }

        let mut gate = NewGate::new("build", "Compile everything");
        gate.add_key(builds::WRAP_COMPILERS);
        if self.builds_only_ignored_files() {
            gate.add_key(builds::SKIP_IF_UNCHANGED);
        }
        gate.add_command(&command);
        gate
    }

    fn add_test_gate(&self, config: &mut NewConfig) {
        let Some(target) = self.makefile.test_target() else {
            config.warn(Warning::NoTestTarget);
            return;
        };

        for other in self.makefile.test_targets().skip(1) {
            if self
                .try_dry_run(&[other])
                .is_some_and(|run| self.runs_more_than(target, &run))
            {
                config.warn(Warning::TestsLeftOut(format!("`make {other}`")));
            }
        }

        let mut command = self.command_for(target);
        if let Some(dry_run) = self.try_dry_run(&[target])
            && !dry_run.runs_something()
        {
            if dry_run.products.contains(&self.scan.build_file(target)) {
                debug!("running ./{target} too, since `make {target}` only links it");
                command += &format!("; ./{}", self.scan.build_file_argument(target));
            } else {
                config.warn(Warning::TestTargetRunsNothing { target });
            }
        }

        let mut gate = test_gates::test_gate(config);
        gate.set_only_step(test_gates::step_without_marks(config, &command));
        config.add_check(gate);

        let mut gpu_targets = GPU_TEST_TARGETS.iter();
        if let Some(target) = gpu_targets.find(|target| self.makefile.has_target(target)) {
            let mut gate = test_gates::gpu_test_gate(config);
            gate.add_command(&self.command_for(target));
            config.add_check(gate);
        }
    }

    fn runs_more_than(&self, target: &str, other: &DryRun) -> bool {
        let own = self.try_dry_run(&[target]).unwrap_or_default();
        other
            .commands
            .iter()
            .any(|command| !own.commands.contains(command))
    }

    fn add_package_gates(&self, config: &mut NewConfig) {
        // Some call the target that links their library so.
        let only_links = |run: DryRun| !run.products.is_empty() && !run.runs_something();
        if !self.makefile.has_target("package")
            || self.try_dry_run(&["package"]).is_some_and(only_links)
        {
            shipping::add_to(config, self);
            return;
        }

        debug!("leaving the package to the Makefile, which has a target for it");
        if self.makefile.has_target("pre-package") {
            config.add_gate(self.gate_for_target("pre-package", "Gather what is shipped"));
        }
        config.add_gate(self.gate_for_target("package", "Make what users download"));
    }

    /// A gate that makes the target of its own name.
    fn gate_for_target(&self, name: &'static str, help: &str) -> NewGate {
        let mut gate = NewGate::new(name, help);
        gate.add_command(&self.command_for(name));
        gate
    }

    fn command_for(&self, target: &str) -> String {
        format!("{} {}", self.make, self.makefile.goal(target))
    }
}

//! The steps that bring xtask, and an installer for conda's packages, to a fresh runner.

use std::collections::{BTreeMap, BTreeSet};

use gates_host::Os;

use super::expression::{embed, inert, literal};
use super::generator::Generator;
use super::model::{RESTORE_CACHE, SAVE_CACHE, Step};
use super::shell::{on_each_system, output, runner_has, set_output};
use crate::install::{self, ProviderVariables, Script};
use crate::pipeline::{CachePolicy, CargoAlias, Install, Job, PinnedXtask};
use crate::yaml::Table;

const VARIABLES: ProviderVariables = ProviderVariables {
    temp_folder: "RUNNER_TEMP",
    path_file: "GITHUB_PATH",
};

const STEP_NAME: &str = "Install xtask";
const PLATFORM: &str = "${{ runner.os }}/${{ runner.arch }}";
const CARGO_DOWNLOADS: &str = "~/.cargo/registry/index\n~/.cargo/registry/cache\n~/.cargo/git/db";

impl Generator<'_> {
    pub(super) fn install_steps(&self, job: &Job) -> Vec<Step> {
        match &job.install {
            Install::OnPath => Vec::new(),
            Install::CargoAlias(alias) => self.alias_steps(alias, &job.systems),
            Install::Pinned(each) => self.pinned_steps(each),
        }
    }

    /// Cargo builds the project's own crates again, since a checkout gives them new times. The
    /// cache saves it the dependencies.
    fn alias_steps(&self, alias: &CargoAlias, systems: &BTreeSet<Os>) -> Vec<Step> {
        if self.pipeline.cache_policy == CachePolicy::Never {
            return Vec::new();
        }

        let mut steps = on_each_system(systems, |os| {
            set_output("version", "rustc -V", os).with_id("rust")
        });

        let rust_version = embed(&output(&steps, "version"));
        let lock_file = literal(&self.in_workspace(&alias.lock_file));
        let lock_hash = embed(&format!("hashFiles({lock_file})"));
        let build_folder = self.in_workspace(&alias.build_folder);
        let entry = Table::default()
            .with("path", format!("{CARGO_DOWNLOADS}\n{build_folder}\n"))
            .with(
                "key",
                format!("cargo-xtask/{PLATFORM}/{rust_version}/{lock_hash}"),
            );

        let build = on_each_system(systems, |_| {
            Step::run("cargo xtask --version").named(STEP_NAME)
        });
        steps.extend(self.with_cache(build, entry, None));
        steps
    }

    fn pinned_steps(&self, each: &BTreeMap<Os, PinnedXtask>) -> Vec<Step> {
        let has_several_systems = each.len() > 1;
        let mut steps = Vec::new();
        let mut built_on = Vec::new();
        let mut key_parts = BTreeSet::new();

        for (&os, pinned) in each {
            let script = install::xtask(pinned, os, VARIABLES);
            let mut step = step_of(script).in_shell_of(os).named(STEP_NAME);
            if has_several_systems {
                step = step.only_if([runner_has(os)]);
            }
            steps.push(step);

            if let PinnedXtask::Build { key_part, .. } = pinned {
                built_on.push(os);
                key_parts.insert(key_part.as_str());
            }
        }

        if built_on.is_empty() || self.pipeline.cache_policy == CachePolicy::Never {
            return steps;
        }

        let condition = match built_on[..] {
            [only] if has_several_systems => Some(runner_has(only)),
            _ => None,
        };
        let pins = Vec::from_iter(key_parts).join("-");
        let entry = Table::default()
            .with("path", "${{ runner.temp }}/xtask")
            .with("key", format!("xtask/{PLATFORM}/{pins}"));
        self.with_cache(steps, entry, condition)
    }

    /// Restores a cache entry before the build, and saves it afterwards. Self-hosted runners do so
    /// too, since a job leaves neither its temporary folder nor its checkout to the next.
    fn with_cache(&self, build: Vec<Step>, entry: Table, condition: Option<&str>) -> Vec<Step> {
        let restore = Step::uses(RESTORE_CACHE, entry.clone())
            .with_id("xtask")
            .only_if(condition);
        let save = Step::uses(SAVE_CACHE, entry)
            .only_if(condition)
            .only_if(["steps.xtask.outputs.cache-hit != 'true'"])
            .only_if(self.may_save_caches());

        let mut steps = vec![restore];
        steps.extend(build);
        steps.push(save);
        steps
    }
}

/// GitHub's Ubuntu images have no conda from 26.04 on. A self-hosted runner is left alone, since it
/// may have all its tools and no network.
pub(super) fn install_conda(job: &Job) -> Option<Step> {
    if !job.may_need_conda || !job.systems.contains(&Os::Linux) {
        return None;
    }

    let mut script = install::micromamba(VARIABLES);
    script.text += "echo \"MAMBA_EXE=$PWD/bin/micromamba\" >> \"$GITHUB_ENV\"\n";
    let step = step_of(script)
        .named("Install micromamba if there is no conda")
        .only_if([
            "runner.environment == 'github-hosted'",
            runner_has(Os::Linux),
            "runner.arch == 'X64'",
        ]);
    Some(step)
}

fn step_of(script: Script) -> Step {
    let mut env = Table::default();
    for (name, value) in script.variables {
        env.set(name, inert(value));
    }
    Step::run(script.text).with_env(env)
}

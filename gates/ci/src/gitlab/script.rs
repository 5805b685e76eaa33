//! A job's `script` and `after_script`, for sh and for PowerShell.
//!
//! GitLab keeps only files of the checkout, and may run `after_script` in a new container that has
//! nothing else. So all that a job needs besides lies in one folder there, which git ignores.

use gates_config::Problem;
use gates_host::Os;
use gates_host::env::{CACHE_LIMIT_VARIABLE, READ_ONLY_VARIABLE};

use super::generator::Generator;
use super::settings::commands_on;
use super::shell::{Condition, ScriptWriter};
use super::variables::{PACKS, variable_name};
use crate::install::{self, ProviderVariables};
use crate::pipeline::{
    CachePolicy, DATE_VARIABLE, Install, Job, JobVariable, RECEIVED_FOLDER, SENT_FOLDER,
    read_only_name,
};
use crate::shell::{cancellable_command_line, quote};

/// From the top of the repository. It holds `HOME`, `KEPT_FOLDER` and `JUNIT_FILE`.
pub const TEMP_FOLDER: &str = ".xtask";
pub const HOME: &str = "home";
pub const KEPT_FOLDER: &str = "kept";
pub const JUNIT_FILE: &str = "junit.xml";

const VARIABLES: ProviderVariables = ProviderVariables {
    temp_folder: variable_name(JobVariable::TempFolder),
    path_file: "GATES_CI_PATH",
};

impl Generator<'_> {
    pub(super) fn script(&self, job: &Job, os: Os) -> Vec<String> {
        let mut script = self.variables_script(job, os);
        prepare_temp_folder(&mut script);

        if let Install::Pinned(each) = &job.install
            && let Some(pinned) = each.get(&os)
        {
            script.run_isolated(&install::xtask(pinned, os, VARIABLES));
        }
        self.enter_project(job, &mut script);

        if let Some(mut check) = job.commands.check_freshness.clone() {
            check.push("--check");
            script.run(&check);
        }

        if job.may_need_conda && os == Os::Linux {
            install_conda(&mut script);
        }
        if let Some(command) = &job.commands.install_tools {
            script.run(command);
        }
        if !job.senders.is_empty() {
            take_packs(&mut script);
        }

        let mut gates = job.commands.run_gates.clone();
        gates.push("--junit");
        gates.push_in_temp_folder(JUNIT_FILE);
        gates.push("--collect");
        gates.push_in_temp_folder(KEPT_FOLDER);

        script
            .lines
            .push(cancellable_command_line(&gates, os, variable_name));
        script.lines
    }

    /// GitLab runs it after a failure and after a cancel too, in a new shell.
    pub(super) fn after_script(&self, job: &Job, os: Os) -> Result<Vec<String>, Problem> {
        let mut script = self.variables_script(job, os);
        self.enter_project(job, &mut script);
        script.run(&job.commands.cleanup);

        let own = commands_on(self.config.ci.gitlab.after_script.as_ref(), os)?;
        if !own.is_empty() && self.pipeline.folder.is_some() {
            script.add(
                "cd \"$CI_PROJECT_DIR\"",
                "Set-Location -LiteralPath $env:CI_PROJECT_DIR",
            );
        }
        script.lines.extend(own);
        Ok(script.lines)
    }

    /// The start of both scripts.
    fn variables_script(&self, job: &Job, os: Os) -> ScriptWriter {
        let mut script = ScriptWriter {
            os,
            lines: Vec::new(),
        };

        let temp = script.value(VARIABLES.temp_folder);
        script.set(
            VARIABLES.temp_folder,
            &format!("{}/{TEMP_FOLDER}", script.value("CI_PROJECT_DIR")),
        );
        if let Install::Pinned(_) = job.install {
            script.set(VARIABLES.path_file, &format!("{temp}/path"));
        }

        // Any other runner keeps its state folder by itself.
        let mut state = vec![("GATES_HOME", format!("{temp}/{HOME}"))];
        if job.caches.is_some_and(|caches| caches.is_limited) {
            state.push((CACHE_LIMIT_VARIABLE, self.pipeline.cache_limit_as_text()));
        }
        if self.pipeline.cache_policy == CachePolicy::Always {
            for (name, value) in state {
                script.set(name, &value);
            }
        } else {
            script.set_if(Condition::Disposable, &state);
        }

        if self.pipeline.needs_shared_date {
            script.add(
                &format!("export {DATE_VARIABLE}=\"${{CI_PIPELINE_CREATED_AT%%T*}}\""),
                &format!("$env:{DATE_VARIABLE} = \"$env:CI_PIPELINE_CREATED_AT\".Split('T')[0]"),
            );
        }

        self.use_read_only_keys(&mut script);
        script
    }

    /// Whoever can write to the remote cache can change every later build.
    fn use_read_only_keys(&self, script: &mut ScriptWriter) {
        let keys = &self.pipeline.cache_write_keys;
        if keys.is_empty() {
            return;
        }

        let mut variables = vec![(READ_ONLY_VARIABLE, "true".to_owned())];
        for &name in keys {
            variables.push((name, script.value(&read_only_name(name))));
        }
        script.set_if(Condition::MergeRequest, &variables);

        for name in keys {
            script.unset(&read_only_name(name));
        }
    }

    fn enter_project(&self, job: &Job, script: &mut ScriptWriter) {
        if let Install::Pinned(_) = job.install {
            script.add(
                "export PATH=\"$(cat \"$GATES_CI_PATH\"):$PATH\"",
                "$env:PATH = \"$([IO.File]::ReadAllText($env:GATES_CI_PATH).Trim())$([IO.Path]::PathSeparator)$env:PATH\"",
            );
        }

        if let Some(folder) = self.pipeline.folder {
            let folder = quote(&format!("./{folder}"), script.os);
            script.add(
                &format!("cd {folder}"),
                &format!("Set-Location -LiteralPath {folder}"),
            );
        }
    }
}

/// The artifacts of earlier jobs have brought their reports and their kept files along.
fn prepare_temp_folder(script: &mut ScriptWriter) {
    script.add(
        "mkdir -p \"$GATES_CI_TEMP\"; echo '*' > \"$GATES_CI_TEMP/.gitignore\"",
        "[void](New-Item -ItemType Directory -Force $env:GATES_CI_TEMP); [IO.File]::WriteAllText(\"$env:GATES_CI_TEMP/.gitignore\", '*')",
    );

    let names = [KEPT_FOLDER, JUNIT_FILE, RECEIVED_FOLDER, "path"];
    script.add(
        &format!("(cd \"$GATES_CI_TEMP\" && rm -rf {})", names.join(" ")),
        &format!(
            "foreach ($name in '{}') {{ if (Test-Path \"$env:GATES_CI_TEMP/$name\") {{ Remove-Item -Recurse -Force \"$env:GATES_CI_TEMP/$name\" }} }}",
            names.join("', '")
        ),
    );
}

/// GitLab puts each pack where its sender has left it.
fn take_packs(script: &mut ScriptWriter) {
    script.add(
        &format!(
            "mkdir \"$GATES_CI_TEMP/{RECEIVED_FOLDER}\"; for pack in ${PACKS}; do \
             cp \"$GATES_CI_TEMP/{SENT_FOLDER}/$pack\" \"$GATES_CI_TEMP/{RECEIVED_FOLDER}\"; done"
        ),
        &format!(
            "$to = New-Item -ItemType Directory \"$env:GATES_CI_TEMP/{RECEIVED_FOLDER}\"; foreach ($pack in -split \"$env:{PACKS}\") \
             {{ Copy-Item \"$env:GATES_CI_TEMP/{SENT_FOLDER}/$pack\" $to }}"
        ),
    );
}

/// A lasting runner is left alone, since it may have all its tools and no network.
fn install_conda(script: &mut ScriptWriter) {
    let mut install = install::micromamba(VARIABLES);
    let skip = "if [ -z \"$CI_DISPOSABLE_ENVIRONMENT\" ] || [ \"$(uname -m)\" != x86_64 ]; then exit 0; fi\n";
    install.text.insert_str(0, skip);
    script.run_isolated(&install);

    let program = "\"$GATES_CI_TEMP/micromamba/bin/micromamba\"";
    script.lines.push(format!(
        "if [ -x {program} ]; then export MAMBA_EXE={program}; fi"
    ));
}

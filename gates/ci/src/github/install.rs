//! The steps that bring xtask, and an installer for conda's packages, to a fresh runner.

use std::collections::{BTreeMap, BTreeSet};

use gates_host::Os;

use super::expression::{embed, inert, literal};
use super::generator::Generator;
use super::model::{RESTORE_CACHE, SAVE_CACHE, Step};
use super::shell::{on_each_system, output, runner_has, set_output};
use super::value::Table;
use crate::pipeline::{CachePolicy, CargoAlias, Install, Job, Packaging, PinnedXtask};

// In both scripts, a command that depends on the download's packaging replaces UNPACK.
const DOWNLOAD_SH: &str = r#"mkdir -p "$RUNNER_TEMP/xtask"
cd "$RUNNER_TEMP/xtask"
curl --fail --silent --show-error --location --retry 5 --output download "$URL"
echo "$SHA256  download" | sha256sum -c -
UNPACK
program=$(find "$PWD" -type f -name xtask | head -n 1)
chmod +x "${program:?the download holds no xtask}"
dirname "$program" >> "$GITHUB_PATH"
"#;

const DOWNLOAD_POWERSHELL: &str = r#"$ProgressPreference = 'SilentlyContinue'
Set-Location (New-Item -ItemType Directory -Force (Join-Path $env:RUNNER_TEMP xtask))
Invoke-WebRequest -UseBasicParsing $env:URL -OutFile download
if ((Get-FileHash download).Hash -ne $env:SHA256) { throw 'the download has another SHA-256' }
UNPACK
$program = Get-ChildItem -Recurse -File -Filter xtask.exe | Select-Object -First 1
if (!$program) { throw 'the download holds no xtask.exe' }
[IO.File]::AppendAllText($env:GITHUB_PATH, "$($program.DirectoryName)`n")
"#;

// A binary from the cache may have been built on a newer system, and then does not start.
const BUILD_SH: &str = r#"root=$RUNNER_TEMP/xtask
"$root/bin/xtask" --version 2> /dev/null || cargo install --locked --force --git "$URL" --rev "$REV" --root "$root" xtask
echo "$root/bin" >> "$GITHUB_PATH"
"#;

const BUILD_POWERSHELL: &str = r#"$root = Join-Path $env:RUNNER_TEMP xtask
if (!(Test-Path "$root/bin/xtask.exe")) { cargo install --locked --force --git $env:URL --rev $env:REV --root $root xtask }
[IO.File]::AppendAllText($env:GITHUB_PATH, "$(Join-Path $root bin)`n")
"#;

const MICROMAMBA_URL: &str =
    "https://conda.anaconda.org/conda-forge/linux-64/micromamba-2.3.2-0.tar.bz2";
const MICROMAMBA_SHA256: &str = "5512233cdd8564a671626081026dc861537a963baa06706baab08fac6f3bb9d2";

const MICROMAMBA_SH: &str = r#"if [ -d "${CONDA:-}" ] || command -v micromamba || command -v mamba || command -v conda; then exit 0; fi
mkdir -p "$RUNNER_TEMP/micromamba"
cd "$RUNNER_TEMP/micromamba"
curl --fail --silent --show-error --location --retry 5 --output download "$URL"
echo "$SHA256  download" | sha256sum -c -
tar -xf download bin/micromamba
echo "MAMBA_EXE=$PWD/bin/micromamba" >> "$GITHUB_ENV"
"#;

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
            let step = pinned_step(pinned, os).in_shell_of(os).named(STEP_NAME);
            steps.push(step.only_if(has_several_systems.then_some(runner_has(os))));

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

    let env = Table::default()
        .with("URL", MICROMAMBA_URL)
        .with("SHA256", MICROMAMBA_SHA256);
    let step = Step::run(MICROMAMBA_SH)
        .named("Install micromamba if there is no conda")
        .with_env(env)
        .only_if([
            "runner.environment == 'github-hosted'",
            runner_has(Os::Linux),
            "runner.arch == 'X64'",
        ]);
    Some(step)
}

fn pinned_step(pinned: &PinnedXtask, os: Os) -> Step {
    match *pinned {
        PinnedXtask::Download {
            url,
            sha256,
            packaging,
        } => {
            let script = match os {
                Os::Linux => DOWNLOAD_SH,
                Os::Windows => DOWNLOAD_POWERSHELL,
            };
            let env = Table::default()
                .with("URL", inert(url))
                .with("SHA256", sha256);

            Step::run(script.replace("UNPACK", unpack_command(packaging, os))).with_env(env)
        }
        PinnedXtask::Build { git, rev, .. } => {
            let script = match os {
                Os::Linux => BUILD_SH,
                Os::Windows => BUILD_POWERSHELL,
            };
            let env = Table::default()
                .with("URL", inert(git))
                .with("REV", inert(rev));

            Step::run(script).with_env(env)
        }
    }
}

fn unpack_command(packaging: Packaging, os: Os) -> &'static str {
    match (packaging, os) {
        // The tar of Windows reads zip files too.
        (Packaging::Tar, _) | (Packaging::Zip, Os::Windows) => "tar -xf download",
        (Packaging::Zip, Os::Linux) => "unzip -q -o download",
        (Packaging::Program, Os::Linux) => "mv download xtask",
        (Packaging::Program, Os::Windows) => "Move-Item -Force download xtask.exe",
    }
}

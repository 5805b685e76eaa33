//! The steps that bring xtask to a fresh runner.

use std::collections::BTreeSet;

use super::Generator;
use super::alias::CargoAlias;
use super::expression::{embed, inert, string};
use super::model::{RESTORE_CACHE, SAVE_CACHE, Step};
use super::runners::Instance;
use super::shell::{self, Systems, Word};
use super::yaml::Table;
use gates_config::{Problem, XtaskSource};
use gates_host::{Os, hash};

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

const NAME: &str = "Install xtask";
const RUNNER: &str = "${{ runner.os }}/${{ runner.arch }}";

impl Generator<'_> {
    fn alias(&self) -> Option<&CargoAlias> {
        if self.config.ci.xtask.is_some() {
            None
        } else {
            self.repository.alias.as_ref()
        }
    }

    pub(super) fn needs_xtask_on_path(&self) -> bool {
        self.config.ci.xtask.is_none() && self.repository.alias.is_none()
    }

    /// The start of a command line.
    pub(super) fn xtask(&self, command: &[&str]) -> Vec<Word> {
        let mut words = if self.alias().is_some() {
            vec!["cargo", "xtask"]
        } else {
            vec!["xtask"]
        };

        words.extend(command);
        if let Some(file) = &self.repository.config_file {
            words.extend(["--config", file]);
        }

        words.into_iter().map(Word::from).collect()
    }

    /// Of a runner whose system is unknown, only those for which there is an xtask.
    pub(super) fn systems(&self, instances: &[Instance]) -> Result<Systems, Problem> {
        let mut systems = BTreeSet::new();
        for instance in instances {
            let mut own = instance.systems();
            if let Some(sources) = &self.config.ci.xtask {
                own.retain(|&os| sources.on(os).is_some());
                if own.is_empty() {
                    let message = format!(
                        "a job runs on {}, and this has no xtask for it",
                        instance.os.name()
                    );
                    return Err(Problem::new(
                        &sources.span,
                        message,
                        format!("add `{}`", instance.os.name()),
                    ));
                }
            }
            systems.extend(own);
        }
        Ok(Systems(systems))
    }

    pub(super) fn install_steps(&self, systems: &Systems) -> Vec<Step> {
        if let Some(alias) = self.alias() {
            return self.alias_steps(alias, systems);
        }
        let Some(sources) = &self.config.ci.xtask else {
            return Vec::new();
        };

        let mut steps = Vec::new();
        let mut builds = Vec::new();
        for &os in &systems.0 {
            let step = match sources.on(os) {
                Some(XtaskSource::Download { url, sha256 }) => download(url, sha256, os),
                Some(XtaskSource::Build { git, rev }) => {
                    builds.push((os, hash::short(format!("{git} {rev}").as_bytes())));
                    let env = Table::default()
                        .with("URL", inert(git))
                        .with("REV", inert(rev));
                    Step::run(if os == Os::Linux {
                        BUILD_SH
                    } else {
                        BUILD_POWERSHELL
                    })
                    .with_env(env)
                }
                None => continue,
            };
            steps.push(
                step.for_shell_of(os)
                    .named(NAME)
                    .only_if((systems.0.len() > 1).then(|| shell::condition(os))),
            );
        }

        let condition = match builds[..] {
            [] => return steps,
            [(os, _)] if systems.0.len() > 1 => Some(shell::condition(os)),
            _ => None,
        };

        let pins =
            Vec::from_iter(BTreeSet::from_iter(builds.into_iter().map(|(_, pin)| pin))).join("-");
        self.cached(
            steps,
            "${{ runner.temp }}/xtask",
            format!("xtask/{RUNNER}/{pins}"),
            condition,
        )
    }

    /// Cargo builds the project's own crates again, since a checkout gives them new times, and keeps the dependencies.
    fn alias_steps(&self, alias: &CargoAlias, systems: &Systems) -> Vec<Step> {
        if self.config.ci.cache == Some(false) {
            return Vec::new();
        }

        let mut steps = systems
            .steps(|os| Step::run(shell::set_output("version", "rustc -V", os)).with_id("rust"));
        let lock_file = embed(&format!(
            "hashFiles({})",
            string(&self.in_workspace(&alias.lock_file))
        ));
        let key = format!(
            "cargo-xtask/{RUNNER}/{}/{lock_file}",
            shell::embedded_output(&steps, "version")
        );
        let build_folder = self.in_workspace(&alias.build_folder);
        let path = format!(
            "~/.cargo/registry/index\n~/.cargo/registry/cache\n~/.cargo/git/db\n{build_folder}\n"
        );
        steps.extend(self.cached(
            vec![Step::run("cargo xtask --version").named(NAME)],
            &path,
            key,
            None,
        ));
        steps
    }

    /// On self-hosted runners too, where a job leaves neither its temporary folder nor its checkout to the next.
    fn cached(
        &self,
        build: Vec<Step>,
        path: &str,
        key: String,
        condition: Option<String>,
    ) -> Vec<Step> {
        if self.config.ci.cache == Some(false) {
            return build;
        }

        let with = Table::default().with("path", path).with("key", key);
        let restore = Step::uses(RESTORE_CACHE, with.clone())
            .with_id("xtask")
            .only_if(condition.clone());
        let save = Step::uses(SAVE_CACHE, with)
            .only_if(condition)
            .only_if(["steps.xtask.outputs.cache-hit != 'true'"]);
        [
            vec![restore],
            build,
            vec![save.only_if(self.may_save_caches())],
        ]
        .concat()
    }
}

fn download(url: &str, sha256: &str, os: Os) -> Step {
    let file = url
        .split(['?', '#'])
        .next()
        .unwrap_or_default()
        .rsplit('/')
        .next()
        .unwrap_or_default();
    let is_tar = file.contains(".tar") || file.ends_with(".tgz");
    let (script, unpack) = match os {
        Os::Linux if is_tar => (DOWNLOAD_SH, "tar -xf download"),
        Os::Linux if file.ends_with(".zip") => (DOWNLOAD_SH, "unzip -q -o download"),
        Os::Linux => (DOWNLOAD_SH, "mv download xtask"),
        // The tar of Windows reads zip files too.
        Os::Windows if is_tar || file.ends_with(".zip") => {
            (DOWNLOAD_POWERSHELL, "tar -xf download")
        }
        Os::Windows => (DOWNLOAD_POWERSHELL, "Move-Item -Force download xtask.exe"),
    };

    Step::run(script.replace("UNPACK", unpack)).with_env(
        Table::default()
            .with("URL", inert(url))
            .with("SHA256", sha256),
    )
}

//! The scripts that bring xtask, and an installer for conda's packages, to a fresh runner.

use gates_host::Os;

use crate::pipeline::{Packaging, PinnedXtask};

// In both scripts, a command that depends on the download's packaging replaces UNPACK.
const DOWNLOAD_SH: &str = r#"mkdir -p "$TEMP_FOLDER/xtask"
cd "$TEMP_FOLDER/xtask"
curl --fail --silent --show-error --location --retry 5 --output download "$URL"
echo "$SHA256  download" | sha256sum -c -
UNPACK
program=$(find "$PWD" -type f -name xtask | head -n 1)
chmod +x "${program:?the download holds no xtask}"
dirname "$program" >> "$PATH_FILE"
"#;

const DOWNLOAD_POWERSHELL: &str = r#"$ProgressPreference = 'SilentlyContinue'
Set-Location (New-Item -ItemType Directory -Force (Join-Path $env:TEMP_FOLDER xtask))
Invoke-WebRequest -UseBasicParsing $env:URL -OutFile download
if ((Get-FileHash download).Hash -ne $env:SHA256) { throw 'the download has another SHA-256' }
UNPACK
$program = Get-ChildItem -Recurse -File -Filter xtask.exe | Select-Object -First 1
if (!$program) { throw 'the download holds no xtask.exe' }
[IO.File]::AppendAllText($env:PATH_FILE, "$($program.DirectoryName)`n")
"#;

// A binary from the cache may have been built on a newer system, and then does not start.
const BUILD_SH: &str = r#"root=$TEMP_FOLDER/xtask
"$root/bin/xtask" --version 2> /dev/null || cargo install --locked --force --git "$URL" --rev "$REV" --root "$root" xtask
echo "$root/bin" >> "$PATH_FILE"
"#;

const BUILD_POWERSHELL: &str = r#"$root = Join-Path $env:TEMP_FOLDER xtask
if (!(Test-Path "$root/bin/xtask.exe")) { cargo install --locked --force --git $env:URL --rev $env:REV --root $root xtask }
[IO.File]::AppendAllText($env:PATH_FILE, "$(Join-Path $root bin)`n")
"#;

// pip takes a hash only from a file. It finds the index as the runner has it set up.
const PYPI_SH: &str = r#"root=$TEMP_FOLDER/xtask
mkdir -p "$root"
echo "$REQUIREMENT" > "$root.txt"
python3 -m pip install --quiet --disable-pip-version-check --upgrade --target "$root" --requirement "$root.txt"
echo "$root/bin" >> "$PATH_FILE"
"#;

const PYPI_POWERSHELL: &str = r#"$root = (New-Item -ItemType Directory -Force (Join-Path $env:TEMP_FOLDER xtask)).FullName
[IO.File]::WriteAllText("$root.txt", $env:REQUIREMENT)
python -m pip install --quiet --disable-pip-version-check --upgrade --target $root --requirement "$root.txt"
if ($LASTEXITCODE) { throw 'pip has not installed xtask' }
[IO.File]::AppendAllText($env:PATH_FILE, "$(Join-Path $root bin)`n")
"#;

const MICROMAMBA_URL: &str =
    "https://conda.anaconda.org/conda-forge/linux-64/micromamba-2.3.2-0.tar.bz2";
const MICROMAMBA_SHA256: &str = "5512233cdd8564a671626081026dc861537a963baa06706baab08fac6f3bb9d2";

const MICROMAMBA_SH: &str = r#"if [ -d "${CONDA:-}" ] || command -v micromamba || command -v mamba || command -v conda; then exit 0; fi
mkdir -p "$TEMP_FOLDER/micromamba"
cd "$TEMP_FOLDER/micromamba"
curl --fail --silent --show-error --location --retry 5 --output download "$URL"
echo "$SHA256  download" | sha256sum -c -
tar -xf download bin/micromamba
"#;

/// The names of two variables that a provider's jobs have.
#[derive(Clone, Copy)]
pub struct ProviderVariables {
    pub temp_folder: &'static str,
    /// A script adds a line to this file for each folder that is to go on PATH.
    pub path_file: &'static str,
}

/// Values of the config reach a script as variables, so that none is read as code.
pub struct Script<'a> {
    pub text: String,
    pub variables: Vec<(&'static str, &'a str)>,
}

impl ProviderVariables {
    fn fill_in(self, script: &str) -> String {
        script
            .replace("TEMP_FOLDER", self.temp_folder)
            .replace("PATH_FILE", self.path_file)
    }
}

pub fn xtask<'a>(pinned: &'a PinnedXtask, os: Os, places: ProviderVariables) -> Script<'a> {
    let on_os = |sh, powershell| match os {
        Os::Linux => places.fill_in(sh),
        Os::Windows => places.fill_in(powershell),
    };

    match pinned {
        PinnedXtask::Download {
            url,
            sha256,
            packaging,
        } => Script {
            text: on_os(DOWNLOAD_SH, DOWNLOAD_POWERSHELL)
                .replace("UNPACK", unpack_command(*packaging, os)),
            variables: vec![("URL", url), ("SHA256", sha256)],
        },
        PinnedXtask::Build { git, rev, .. } => Script {
            text: on_os(BUILD_SH, BUILD_POWERSHELL),
            variables: vec![("URL", git), ("REV", rev)],
        },
        PinnedXtask::Pypi { requirement } => Script {
            text: on_os(PYPI_SH, PYPI_POWERSHELL),
            variables: vec![("REQUIREMENT", requirement)],
        },
    }
}

/// For Linux on x86-64. Where there is no conda, it ends in the folder that holds `bin/micromamba`.
pub fn micromamba(places: ProviderVariables) -> Script<'static> {
    Script {
        text: places.fill_in(MICROMAMBA_SH),
        variables: vec![("URL", MICROMAMBA_URL), ("SHA256", MICROMAMBA_SHA256)],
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

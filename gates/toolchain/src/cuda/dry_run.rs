//! What nvcc says of its own folders in a dry run.

use std::io;
use std::path::{Path, PathBuf};

use gates_host::env::Env;
use gates_host::process::{Command, Owner, Stdio};
use tracing::debug;

use crate::version::PROBE_TIMEOUT;

const MOST_OUTPUT_BYTES: usize = 1 << 20;

#[derive(Debug, Default, PartialEq)]
pub(super) struct DryRun {
    /// The folder of the real compiler, behind any wrapper.
    pub bin: Option<PathBuf>,
    pub include_folders: Vec<PathBuf>,
    pub library_folders: Vec<PathBuf>,
}

impl DryRun {
    /// The answer is empty if nvcc cannot be started, or has no host compiler to work with.
    pub fn ask(nvcc: &Path, env: &Env, dir: &Path, owner: &Owner) -> DryRun {
        match run(nvcc, env, dir, owner) {
            Ok(output) => DryRun::parse(&String::from_utf8_lossy(&output)),
            Err(error) => {
                debug!("nvcc's dry run failed, so its folders are guessed: {error}");
                DryRun::default()
            }
        }
    }

    fn parse(output: &str) -> DryRun {
        DryRun {
            bin: setting(output, "_HERE_=").map(|folder| folder.trim().into()),
            include_folders: folders_in(output, "INCLUDES=", "-I"),
            library_folders: folders_in(output, "LIBRARIES=", "-L"),
        }
    }
}

fn run(nvcc: &Path, env: &Env, dir: &Path, owner: &Owner) -> io::Result<Vec<u8>> {
    let mut command = Command::find(nvcc, dir, env)?.args(["--dryrun", "-E", "never-read.cu"]);
    if let Some(compiler) = env.get("CUDAHOSTCXX") {
        command = command.arg("-ccbin").arg(compiler);
    }

    let stdio = Stdio::CaptureMerged {
        limit: MOST_OUTPUT_BYTES,
    };
    let output = command.run(&owner.with_timeout(PROBE_TIMEOUT), stdio)?;
    Ok(output.stdout)
}

/// The value in a line such as `#$ _HERE_=/usr/local/cuda/bin`.
fn setting<'a>(output: &'a str, name: &str) -> Option<&'a str> {
    output
        .lines()
        .find_map(|line| line.strip_prefix("#$ ")?.strip_prefix(name))
}

/// The folders that follow `flag` in a setting that is a list of quoted options.
fn folders_in(output: &str, name: &str, flag: &str) -> Vec<PathBuf> {
    let options = setting(output, name).and_then(|value| shlex::split(&value.replace('\\', "/")));
    let Some(options) = options else {
        return Vec::new();
    };

    options
        .iter()
        .filter_map(|option| option.strip_prefix(flag))
        .map(PathBuf::from)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dry_run_is_read_with_spaces_and_backslashes_in_its_paths() {
        let output = "#$ _THERE_=x\r\n\
                      #$ _HERE_=C:\\a b\\bin\r\n\
                      #$ SYSTEM_INCLUDES=\"-Ino\"\n\
                      #$ INCLUDES=\"-IC:\\a b/include\"  \n\
                      #$ LIBRARIES=  \"-L/a b/stubs\" -L/usr/lib\n\
                      gcc -E\n";
        let expected = DryRun {
            bin: Some("C:\\a b\\bin".into()),
            include_folders: vec!["C:/a b/include".into()],
            library_folders: vec!["/a b/stubs".into(), "/usr/lib".into()],
        };

        assert_eq!(DryRun::parse(output), expected);
    }
}

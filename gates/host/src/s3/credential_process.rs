//! A profile's `credential_process`: a program of the user's that prints keys.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;

use super::keys::AccessKeys;
use super::profile::Profile;
use crate::Os;
use crate::env::Env;
use crate::process::{Command, Exit, Owner, Stdio};

/// Long enough to unlock a keychain, or to type a second factor.
const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
#[error("the AWS profile's credential_process gave no keys: {0}")]
struct NoKeys(Reason);

/// None of these repeats the command or its standard output, since either may hold a key.
#[derive(Debug, thiserror::Error)]
enum Reason {
    #[error("it is no command, or a quote in it is not closed")]
    NoCommand,
    #[error("{0}")]
    CannotRun(String),
    #[error("{exit}; {stderr}")]
    Failed { exit: Exit, stderr: String },
    #[error("it must print JSON with \"Version\": 1, AccessKeyId and SecretAccessKey")]
    InvalidAnswer,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Answer {
    version: u32,
    access_key_id: String,
    secret_access_key: String,
    session_token: Option<String>,
}

pub struct CredentialProcess {
    command_line: String,
    dir: PathBuf,
    env: Env,
}

impl CredentialProcess {
    /// That of the profile which `env` selects, to be run in `dir`.
    pub fn of_profile(env: &Env, dir: &Path) -> Option<CredentialProcess> {
        Some(CredentialProcess {
            command_line: Profile::of(env).settings().remove("credential_process")?,
            dir: dir.to_owned(),
            env: env.clone(),
        })
    }

    pub fn run(&self, owner: &Owner) -> io::Result<AccessKeys> {
        self.ask(&owner.with_timeout(TIMEOUT))
            .map_err(|reason| io::Error::other(NoKeys(reason)))
    }

    fn ask(&self, owner: &Owner) -> Result<AccessKeys, Reason> {
        let output = self
            .command()?
            .run(owner, Stdio::ANSWER)
            .map_err(|error| Reason::CannotRun(error.to_string()))?;
        if !output.exit.success() {
            return Err(Reason::Failed {
                exit: output.exit,
                stderr: String::from_utf8_lossy(&output.stderr).trim().to_owned(),
            });
        }

        keys_in(&output.stdout).ok_or(Reason::InvalidAnswer)
    }

    fn command(&self) -> Result<Command, Reason> {
        let words = match Os::HERE {
            Os::Linux => shlex::split(&self.command_line),
            // A backslash is part of a path there.
            Os::Windows => shlex::split(&self.command_line.replace('\\', r"\\")),
        };
        let Some([program, args @ ..]) = words.as_deref() else {
            return Err(Reason::NoCommand);
        };

        let program = self.env.expand_home(program.as_ref());
        let mut command = Command::find(program, &self.dir, &self.env)
            .map_err(|error| Reason::CannotRun(error.to_string()))?;
        command.may_prompt = true;
        Ok(command.args(args))
    }
}

fn keys_in(stdout: &[u8]) -> Option<AccessKeys> {
    let answer: Answer = serde_json::from_slice(stdout).ok()?;
    if answer.version != 1 {
        return None;
    }

    let token = answer.session_token.filter(|token| !token.is_empty());
    Some(AccessKeys::new(
        &answer.access_key_id,
        &answer.secret_access_key,
        token.as_deref(),
    ))
}

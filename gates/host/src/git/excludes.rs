//! Finding the user's own file of ignore rules.
//!
//! Only git can say what `core.excludesFile` is, with all its includes and conditions. That takes a
//! process, so git is asked only if some config may set it, and only once for each text of those.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::{Repo, folders};
use crate::env::Env;
use crate::process::Owner;
use crate::{files, hash, lock};

/// Git's answers, by a digest of the working tree's path and of its settings.
static ANSWERS: Mutex<BTreeMap<String, Option<String>>> = Mutex::new(BTreeMap::new());

/// The file that `core.excludesFile` names, or else git's default. It need not exist.
pub fn excludes_file(top: &Path, env: &Env, owner: &Owner) -> io::Result<Option<PathBuf>> {
    let default = users_folder(env).map(|folder| folder.join("ignore"));
    let settings = settings_text(top, env);

    // A config in an unusual place may turn the default off, and to ignore too much is a false pass.
    let has_default = default.as_ref().is_some_and(|file| file.exists());
    if !has_default && !may_set_it(&settings) {
        return Ok(None);
    }

    match setting(top, &settings, env, owner)? {
        Some(named) => Ok(Some(top.join(env.expand_home(named.as_ref())))),
        None => Ok(default),
    }
}

fn setting(top: &Path, settings: &[u8], env: &Env, owner: &Owner) -> io::Result<Option<String>> {
    let key = hash::of_texts([top.as_os_str().as_encoded_bytes(), settings]);
    if let Some(answer) = lock(&ANSWERS).get(&key) {
        return Ok(answer.clone());
    }

    let answer = match Repo::discover(top, env, owner)? {
        Some(repo) => repo.setting("core.excludesFile")?,
        None => None,
    };
    lock(&ANSWERS).insert(key, answer.clone());
    Ok(answer)
}

fn users_folder(env: &Env) -> Option<PathBuf> {
    match env.get("XDG_CONFIG_HOME") {
        Some(folder) => Some(Path::new(folder).join("git")),
        None => Some(env.home()?.join(".config/git")),
    }
}

/// The text of every config that git may start from, and of the variables that add to those.
fn settings_text(top: &Path, env: &Env) -> Vec<u8> {
    let mut text = Vec::new();
    for file in config_files(top, env) {
        if file.is_file() {
            text.extend(files::read_if_readable(&file).into_iter().flatten());
        }
    }

    for (name, value) in env.iter() {
        if name.as_encoded_bytes().starts_with(b"GIT_CONFIG") {
            text.extend(value.as_encoded_bytes());
        }
    }
    text
}

fn config_files(top: &Path, env: &Env) -> Vec<PathBuf> {
    let mut found = vec![
        folders::common_dir_of(top).join("config"),
        folders::git_dir_of(top).join("config.worktree"),
        PathBuf::from("/etc/gitconfig"),
    ];
    found.extend(users_folder(env).map(|folder| folder.join("config")));
    found.extend(env.home().map(|home| home.join(".gitconfig")));

    // Git for Windows prefers HOME to the user's profile, and has the system's config with it.
    for (variable, below) in [
        ("HOME", ".gitconfig"),
        ("ProgramFiles", "Git/etc/gitconfig"),
    ] {
        found.extend(env.get(variable).map(|path| Path::new(path).join(below)));
    }
    for variable in ["GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM"] {
        found.extend(env.get(variable).map(PathBuf::from));
    }

    found.dedup();
    found
}

fn may_set_it(settings: &[u8]) -> bool {
    let text = String::from_utf8_lossy(settings).to_ascii_lowercase();
    text.contains("excludesfile") || text.contains("include")
}

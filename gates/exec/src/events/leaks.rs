//! Keeps secrets out of the files that leave a run: artifacts, archives, uploads and stored outputs.

use std::io;
use std::path::Path;

use gates_host::cancel::CancelToken;
use gates_host::files::{self, At};
use gates_host::search::{Found, Search};

use super::secrets::Secrets;
use super::spellings::spellings;

/// A line of a key has a run of base64 this long. The lines around it are the same in every key.
const SHORTEST_KEY_MATERIAL: usize = 32;
/// The first line of every OpenSSH key, which says only what kind of key follows.
const OPENSSH_HEADER: &[u8] = b"b3BlbnNzaC1rZXktdjE";

/// A file that must not leave the run.
#[derive(Debug, thiserror::Error)]
#[error(
    "{place} holds a secret, from {variable}; keep it out of the file, or list {variable} in \
     `shipped-secrets` if it is meant for all who get the file"
)]
pub struct Leak {
    place: String,
    variable: String,
}

/// Looks for a run's secrets in files.
pub struct LeakCheck<'a> {
    /// `None` in a run without secrets, which then reads nothing.
    search: Option<Search<'a>>,
    /// The variable of each text that is searched for.
    variables: Vec<String>,
    root: &'a Path,
}

impl<'a> LeakCheck<'a> {
    pub fn new(
        secrets: &Secrets,
        root: &'a Path,
        tmp: &'a Path,
        cancel: &'a CancelToken,
    ) -> io::Result<LeakCheck<'a>> {
        let mut needles = Vec::new();
        let mut variables = Vec::new();
        for (value, variable) in &secrets.kept_from_files {
            needles.extend(forms_in_files(value));
            variables.resize(needles.len(), variable.clone());
        }

        let search = if needles.is_empty() {
            None
        } else {
            Some(Search::new(&needles, tmp, cancel)?)
        };
        Ok(LeakCheck {
            search,
            variables,
            root,
        })
    }

    /// Looks at a file's name and content. Of a link, it also looks at where that leads.
    pub fn find(&self, path: &Path) -> io::Result<Option<Leak>> {
        let Some(search) = &self.search else {
            return Ok(None);
        };

        let name = files::shown(path, self.root);
        let mut found = search.in_bytes(name.as_bytes());
        if found.is_none() && path.is_symlink() {
            let target = path.read_link().at("read", path)?;
            found = search.in_bytes(target.as_os_str().as_encoded_bytes());
        }
        if found.is_none() && path.is_file() {
            found = search.in_file(path)?;
        }

        Ok(found.map(|found| self.leak(name, found)))
    }

    /// Fails with the first of the files that holds a secret.
    pub fn refuse(&self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> io::Result<()> {
        if self.search.is_none() {
            return Ok(());
        }

        for path in paths {
            if let Some(leak) = self.find(path.as_ref())? {
                return Err(io::Error::other(leak));
            }
        }
        Ok(())
    }

    fn leak(&self, file: String, found: Found) -> Leak {
        let place = match found.entry {
            Some(entry) => format!("{entry} in {file}"),
            None => file,
        };
        let variable = self.variables[found.needle].clone();
        Leak { place, variable }
    }
}

/// Fewer forms than are masked, since a wrong find here fails a gate.
fn forms_in_files(value: &[u8]) -> Vec<Vec<u8>> {
    let value = value.trim_ascii();
    let mut forms = spellings(value);

    if value.contains(&b'\n') {
        forms.retain(|form| form.len() >= value.len());
        let lines = value.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
        let material = lines.filter(|line| is_key_material(line));
        forms.extend(material.map(<[u8]>::to_vec));
    }

    // As PowerShell writes a file, and as a Windows program holds a text.
    if let Ok(text) = str::from_utf8(value) {
        forms.push(text.encode_utf16().flat_map(u16::to_le_bytes).collect());
    }

    forms.sort_unstable();
    forms.dedup();
    forms
}

fn is_key_material(line: &[u8]) -> bool {
    let mut runs = line.split(|byte| !byte.is_ascii_alphanumeric() && !b"+/".contains(byte));
    !line.starts_with(OPENSSH_HEADER) && runs.any(|run| run.len() >= SHORTEST_KEY_MATERIAL)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_a_keys_lines_only_its_own_are_looked_for() {
        let own = "0123456789abcdefghij0123456789ABCDEFGHIJ";
        let key = format!("-----BEGIN MADE-UP KEY-----\n{own}\n-----END MADE-UP KEY-----");
        let forms = forms_in_files(key.as_bytes());

        let shorter = forms.iter().filter(|form| form.len() < key.len());
        assert_eq!(Vec::from_iter(shorter), [own.as_bytes()]);
        assert!(forms.contains(&key.replace('\n', "\\n").into_bytes()));
    }
}

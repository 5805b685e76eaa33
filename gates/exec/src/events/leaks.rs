//! Keeps secrets out of the files that leave a run: artifacts, archives, uploads and stored outputs.

use std::io;
use std::path::Path;

use gates_host::cancel::CancelToken;
use gates_host::files::{self, At};
use gates_host::lock;
use gates_host::search::{Found, Search};
use gates_host::stamp::Stamp;
use tracing::debug;

use super::secrets::{CleanFiles, Secrets};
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

/// Which secrets count.
#[derive(Clone, Copy, PartialEq)]
pub enum Strictness {
    /// Where a find fails a gate.
    DistinctiveValues,
    /// Where a find costs only a stored result, even a short value counts, in every spelling.
    AnyValue,
}

/// Looks for a run's secrets in files.
pub struct LeakCheck<'a> {
    /// `None` in a run without secrets, which then reads nothing.
    search: Option<Search<'a>>,
    /// The variable of each text that is searched for.
    variables: Vec<String>,
    strictness: Strictness,
    clean_files: CleanFiles,
    root: &'a Path,
}

impl<'a> LeakCheck<'a> {
    pub fn new(
        secrets: &Secrets,
        strictness: Strictness,
        root: &'a Path,
        tmp: &'a Path,
        cancel: &'a CancelToken,
    ) -> io::Result<LeakCheck<'a>> {
        let mut needles = Vec::new();
        let mut variables = Vec::new();
        for (value, source) in &secrets.kept_from_files {
            if source.is_distinctive {
                needles.extend(forms_in_files(value));
            }
            if strictness == Strictness::AnyValue {
                let all = spellings(value).into_iter();
                needles.extend(all.filter(|form| !form.trim_ascii().is_empty()));
            }
            variables.resize(needles.len(), source.variable.clone());
        }

        let search = if needles.is_empty() {
            None
        } else {
            Some(Search::new(&needles, tmp, cancel)?)
        };
        Ok(LeakCheck {
            search,
            variables,
            strictness,
            clean_files: secrets.clean_files.clone(),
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
            found = self.in_content(search, path, &name)?;
        }

        Ok(found.map(|found| self.leak(name, found)))
    }

    /// A file may be an output, an artifact and an upload, and is read once for all of them.
    fn in_content(&self, search: &Search, path: &Path, name: &str) -> io::Result<Option<Found>> {
        let now = files::file_clock();
        let real = files::canonical(path).at("read", path)?;
        let stamp = Stamp::of(&real).at("read", path)?;

        let is_clean = lock(&self.clean_files).get(&real) == Some(&stamp);
        if is_clean && self.strictness == Strictness::DistinctiveValues {
            return Ok(None);
        }

        debug!("searching {name} for secrets");
        let found = search.in_file(path)?;

        // Another write within the clock's tick could leave the stamp as it is.
        if found.is_none() && stamp.ctime < now {
            lock(&self.clean_files).insert(real, stamp);
        }
        Ok(found)
    }

    /// Spares later checks an archive that was just packed from files which this one has passed.
    pub fn note_packed(&self, archive: &Path) -> io::Result<()> {
        let real = files::canonical(archive).at("read", archive)?;
        let stamp = Stamp::of(&real).at("read", archive)?;
        lock(&self.clean_files).insert(real, stamp);
        Ok(())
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
        forms.extend(private_lines(value).into_iter().map(<[u8]>::to_vec));
    }

    // As PowerShell writes a file, and as a Windows program holds a text.
    if let Ok(text) = str::from_utf8(value) {
        forms.push(text.encode_utf16().flat_map(u16::to_le_bytes).collect());
    }

    forms.sort_unstable();
    forms.dedup();
    forms
}

/// The lines that hold a key. A certificate or a public key beside it is meant to be shipped.
fn private_lines(value: &[u8]) -> Vec<&[u8]> {
    let mut lines = Vec::new();
    let mut is_public = false;

    for line in value.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii) {
        if line.starts_with(b"-----") {
            is_public = line.starts_with(b"-----BEGIN")
                && (line.ends_with(b"CERTIFICATE-----") || line.ends_with(b"PUBLIC KEY-----"));
        } else if !is_public && is_key_material(line) {
            lines.push(line);
        }
    }
    lines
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
        let public = own.repeat(2);
        let key =
            format!("-----BEGIN CERTIFICATE-----\n{public}\n-----END CERTIFICATE-----\n{key}");
        let forms = forms_in_files(key.as_bytes());

        let shorter = forms.iter().filter(|form| form.len() < key.len());
        assert_eq!(Vec::from_iter(shorter), [own.as_bytes()]);
        assert!(forms.contains(&key.replace('\n', "\\n").into_bytes()));
    }
}

//! Applying what hooks did in a snapshot to the user's files, without losing anything in those.

use std::io;
use std::path::Path;

use gates_config::syntax::quote;
use gates_exec::step::Context;
use gates_host::files::{self, At};
use gates_host::stamp::{Kind, Stamp};
use gates_host::{RelPath, git};

use super::untracked_mirror::Generated;

/// A tracked file that hooks have changed.
pub struct Fix {
    pub path: RelPath,
    /// The content that the hooks started from.
    pub checked: Vec<u8>,
    /// `None` if the hooks removed the file.
    pub fixed: Option<Vec<u8>>,
    /// Whether it is executable now, if that has changed.
    pub is_executable: Option<bool>,
}

/// Writes the hooks' work into the user's checkout, and reports what it could not write.
pub struct HandBack<'a> {
    context: &'a Context<'a>,
    checkout: &'a Path,
    /// The user's file is what was checked plus unstaged edits, so a fix to other lines applies.
    merges: bool,
    written: Vec<String>,
    /// The files whose removal or new content the user does not get, and why.
    withheld: Vec<String>,
    /// The fixes that could not be written.
    unwritten: Vec<&'a Fix>,
}

impl<'a> HandBack<'a> {
    pub fn new(context: &'a Context<'a>, checkout: &'a Path, merges: bool) -> HandBack<'a> {
        HandBack {
            context,
            checkout,
            merges,
            written: Vec::new(),
            withheld: Vec::new(),
            unwritten: Vec::new(),
        }
    }

    /// `is_staged` if the hook has put the fix into the index itself.
    pub fn fix(&mut self, fix: &'a Fix, is_staged: bool) {
        match (self.write(fix), &fix.fixed) {
            (Ok(true), _) if is_staged => {}
            (Ok(true), _) => self.written.push(fix.path.to_string()),
            (Ok(false), None) => self.withheld.push(format!(
                "{} is not removed, since you have edited it",
                fix.path
            )),
            (Ok(false), Some(_)) => self.unwritten.push(fix),
            (Err(error), _) => {
                self.withheld.push(error.to_string());
                if fix.fixed.is_some() {
                    self.unwritten.push(fix);
                }
            }
        }
    }

    /// False if the user's file has changes that the fix would undo.
    fn write(&self, fix: &Fix) -> io::Result<bool> {
        let file = fix.path.under(self.checkout);
        let Some(stamp) = Stamp::of(&file).ok().filter(Stamp::is_file) else {
            return Ok(fix.fixed.is_none());
        };

        let own = std::fs::read(&file).at("read", &file)?;
        let Some(fixed) = &fix.fixed else {
            if own != fix.checked {
                return Ok(false);
            }
            files::remove(&file)?;
            return Ok(true);
        };

        let Some(content) = self.fixed_content(&fix.checked, &own, fixed) else {
            return Ok(false);
        };

        let scratch = self.context.scratch;
        if content != own && !scratch.replace_if_unchanged(&file, &stamp, &content[..])? {
            return Ok(false);
        }

        if let Some(is_executable) = fix.is_executable {
            set_executable(&file, is_executable)?;
        }
        Ok(true)
    }

    /// The user's file with the fix. `None` if the two conflict.
    fn fixed_content(&self, checked: &[u8], own: &[u8], fixed: &[u8]) -> Option<Vec<u8>> {
        if own == checked {
            return Some(fixed.to_vec());
        }
        if !self.merges {
            return None;
        }
        if fixed == checked || fixed == own {
            return Some(own.to_vec());
        }

        git::merge(checked, own, fixed)
    }

    /// Copies a new file. It replaces a file of the user's only if the hooks had a copy of that,
    /// and it has not changed since.
    pub fn generated(&mut self, snapshot: &Path, generated: &Generated) {
        let from = snapshot.join(&generated.path);
        let to = self.checkout.join(&generated.path);
        if Stamp::of(&to).ok() != generated.replaces {
            self.withheld.push(format!(
                "{} is left as you have it",
                files::slashed(&generated.path)
            ));
        } else if let Err(error) = self.copy(&from, &to) {
            self.withheld.push(error.to_string());
        }
    }

    fn copy(&self, from: &Path, to: &Path) -> io::Result<()> {
        match Stamp::of(from)?.kind {
            Kind::File | Kind::Executable => {
                self.context
                    .scratch
                    .copy_file(from, to, false, self.context.cancel())
            }
            Kind::Link => files::create_parent(to)
                .and_then(|()| self.context.scratch.create_link(&from.read_link()?, to)),
            Kind::Folder | Kind::Other => Ok(()),
        }
    }

    /// Says what was done. The fixes that were not written are added to `patch`, which is saved in
    /// `folder`.
    pub fn finish(self, folder: &Path, patch: &mut Vec<u8>) -> io::Result<()> {
        let events = self.context.events;

        if !self.written.is_empty() {
            let names = self.written.join(", ");
            events.warn(format!(
                "fixed in your working tree; review and `git add`: {names}"
            ));
        }
        if !self.withheld.is_empty() {
            let reasons = self.withheld.join("\n");
            events.warn(format!(
                "not all that the hooks did is in your working tree:\n{reasons}"
            ));
        }
        if self.unwritten.is_empty() {
            return Ok(());
        }

        let mut shown = String::new();
        for fix in &self.unwritten {
            let name = fix.path.to_string();
            let Some(fixed) = &fix.fixed else { continue };
            patch.extend(git::exact_patch(&name, &fix.checked, fixed));
            shown += &git::patch(&name, &fix.checked, fixed);
        }

        let file = folder.join("fixes.patch");
        files::write_atomic(&file, patch)?;

        let file = quote(&files::slashed(&file));
        let advice = if self.merges {
            format!("`git apply --cached {file}` stages them")
        } else {
            format!("`git apply {file}` tries them")
        };
        events.warn(format!(
            "these fixes were not written, since your files differ from what was checked; \
             {advice}:\n{shown}"
        ));
        Ok(())
    }
}

/// Whoever may read the file may then run it, or nobody may.
fn set_executable(file: &Path, is_executable: bool) -> io::Result<()> {
    let opened = files::open_regular(file)?;
    let mode = files::mode(&opened.metadata()?).unwrap_or(0);

    let mode = if is_executable {
        mode | (mode & 0o444) >> 2
    } else {
        mode & !0o111
    };
    files::set_mode(&opened, mode).at("write", file)
}

//! Giving what hooks did in a snapshot to the user's files, without losing anything that those hold.

use std::io;
use std::path::Path;

use gates_exec::step::Context;
use gates_host::files::{self, At};
use gates_host::git;
use gates_host::stamp::{Kind, Stamp};

use super::loans::Generated;

/// A tracked file that hooks have changed.
pub struct Fix {
    pub name: String,
    pub path: std::path::PathBuf,
    pub checked: Vec<u8>,
    /// `None` if they removed it.
    pub fixed: Option<Vec<u8>>,
    /// Whether it is executable now, if that has changed.
    pub is_executable: Option<bool>,
}

pub struct Delivery<'a> {
    context: &'a Context<'a>,
    checkout: &'a Path,
    /// The user's file is what was checked with unstaged edits on top, so a fix to other lines still applies.
    merges: bool,
    written: Vec<String>,
    /// The files whose removal or new content the user does not get, and why.
    withheld: Vec<String>,
    /// The fixes that could not be written.
    unwritten: Vec<&'a Fix>,
}

impl<'a> Delivery<'a> {
    pub fn new(context: &'a Context<'a>, checkout: &'a Path, merges: bool) -> Delivery<'a> {
        Delivery {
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
            (Ok(true), _) => self.written.push(fix.name.clone()),
            (Ok(false), None) => self.withheld.push(format!(
                "{} is not removed, since you have edited it",
                fix.name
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
        let file = self.checkout.join(&fix.path);
        let Some(stamp) = Stamp::of(&file).ok().filter(Stamp::is_file) else {
            return Ok(fix.fixed.is_none());
        };

        let own = std::fs::read(&file).at("read", &file)?;
        let Some(fixed) = &fix.fixed else {
            return if own == fix.checked {
                files::remove(&file).map(|()| true)
            } else {
                Ok(false)
            };
        };

        let content = match (own == fix.checked, self.merges) {
            (true, _) => Some(fixed.clone()),
            (false, true) if *fixed == fix.checked || *fixed == own => Some(own.clone()),
            (false, true) => git::merge(&fix.checked, &own, fixed),
            (false, false) => None,
        };

        let Some(content) = content else {
            return Ok(false);
        };

        if content != own
            && !self
                .context
                .scratch
                .replace_if_unchanged(&file, &stamp, &content[..])?
        {
            return Ok(false);
        }

        if let Some(is_executable) = fix.is_executable {
            let opened = files::open_regular(&file)?;
            let mode = files::mode(&opened.metadata()?).unwrap_or_default();
            let mode = if is_executable {
                mode | (mode & 0o444) >> 2
            } else {
                mode & !0o111
            };

            files::set_mode(&opened, mode).at("write", &file)?;
        }
        Ok(true)
    }

    /// Copies a new file, unless that would replace one that hooks had no copy of, or that has changed meanwhile.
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

    /// Says what was done. The fixes that were not written go to the end of `patch`, which is kept in `folder`.
    pub fn finish(self, folder: &Path, patch: &mut Vec<u8>) -> io::Result<()> {
        let Delivery {
            context,
            written,
            withheld,
            unwritten,
            merges,
            ..
        } = self;
        if !written.is_empty() {
            context.events.warn(format!(
                "fixed in your working tree; review and `git add`: {}",
                written.join(", ")
            ));
        }

        if !withheld.is_empty() {
            context.events.warn(format!(
                "not all that the hooks did is in your working tree:\n{}",
                withheld.join("\n")
            ));
        }

        if !unwritten.is_empty() {
            let mut shown = String::new();
            for Fix {
                name,
                checked,
                fixed,
                ..
            } in unwritten
            {
                let fixed = fixed.as_deref().unwrap_or_default();
                patch.extend(git::exact_patch(name, checked, fixed));
                shown += &git::patch(name, checked, fixed);
            }

            let file = folder.join("fixes.patch");
            files::write_atomic(&file, patch)?;
            let file = gates_config::syntax::quote(&files::slashed(&file));
            let advice = if merges {
                format!("`git apply --cached {file}` stages them")
            } else {
                format!("`git apply {file}` tries them")
            };

            context.events.warn(format!(
                "these fixes were not written, since your files differ from what was checked; {advice}:\n{shown}"
            ));
        }
        Ok(())
    }
}

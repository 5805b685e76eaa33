//! Which files git converts between LF and CRLF.

use std::io;

use super::{Entry, Repo};
use crate::{Os, RelPath};

impl Repo {
    /// The tracked files that have CRLF only because that is this checkout's line end.
    pub fn files_with_native_crlf(&self) -> io::Result<Vec<RelPath>> {
        let is_automatic =
            self.has_autocrlf()? && self.setting("core.autocrlf")?.as_deref() != Some("input");
        if !is_automatic && Os::HERE == Os::Linux {
            return Ok(Vec::new());
        }

        // Each entry is as `i/lf w/crlf attr/text=auto`, a tab and the path.
        let listed = self.program()?.run(&["ls-files", "--eol", "-z"])?;
        let mut paths = Vec::new();
        for entry in listed.split(|&byte| byte == 0) {
            let Some(tab) = memchr::memchr(b'\t', entry) else {
                continue;
            };

            let facts = String::from_utf8_lossy(&entry[..tab]);
            let is_converted = match Vec::from_iter(facts.split_whitespace())[..] {
                ["i/lf" | "i/none", "w/crlf", "attr/"] => is_automatic,
                ["i/lf" | "i/none", "w/crlf", "attr/text" | "attr/text=auto"] => true,
                _ => false,
            };
            if is_converted {
                paths.push(RelPath::from(&entry[tab + 1..]));
            }
        }
        Ok(paths)
    }

    /// Whether git turns this file's CRLF into LF when it stores it.
    pub fn stores_lf(&self, entry: &Entry) -> io::Result<bool> {
        let is_automatic = match self.attribute_of(entry, "text")?.as_str() {
            "unset" => return Ok(false),
            "set" => return Ok(true),
            "auto" => true,
            _ if matches!(self.attribute_of(entry, "eol")?.as_str(), "lf" | "crlf") => {
                return Ok(true);
            }
            _ => self.has_autocrlf()?,
        };
        if !is_automatic {
            return Ok(false);
        }

        // Left to itself, git keeps the CRLF of a file that it has already stored so.
        Ok(memchr::memmem::find(&self.stored_form(entry)?, b"\r\n").is_none())
    }

    fn attribute_of(&self, entry: &Entry, name: &str) -> io::Result<String> {
        Ok(self.attribute(name, &[&entry.path])?.concat())
    }

    /// `input` counts as on.
    pub(super) fn has_autocrlf(&self) -> io::Result<bool> {
        let Some(value) = self.setting("core.autocrlf")? else {
            return Ok(false);
        };
        Ok(!matches!(
            value.to_lowercase().as_str(),
            "false" | "no" | "off" | "0"
        ))
    }
}

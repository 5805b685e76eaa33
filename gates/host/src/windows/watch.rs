//! Windows tells only an administrator which files are opened.

use std::io;
use std::path::Path;

use crate::opened::Opened;

/// There is never one here.
pub enum Watch {}

impl Watch {
    pub fn start<'a>(_: &Path, _: impl Iterator<Item = &'a String>) -> io::Result<Option<Watch>> {
        Ok(None)
    }

    pub fn finish(self) -> io::Result<Opened> {
        match self {}
    }
}

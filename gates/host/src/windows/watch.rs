//! Windows tells only an administrator which files are opened.

use std::io;
use std::path::Path;

use crate::activity::Accesses;

/// There is never one here.
pub enum Watch {}

impl Watch {
    pub fn start() -> io::Result<Option<Watch>> {
        Ok(None)
    }

    pub fn add(&self, _: &Path, _: &str) -> io::Result<()> {
        match *self {}
    }

    pub fn take(&self) -> io::Result<Accesses> {
        match *self {}
    }
}

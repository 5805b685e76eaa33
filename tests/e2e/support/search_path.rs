//! Values for `PATH`.

use std::env::consts::EXE_SUFFIX;
use std::ffi::OsString;
use std::path::PathBuf;

use super::{Project, helper};

fn helper_folder() -> PathBuf {
    helper().parent().unwrap().to_owned()
}

fn inherited_folders() -> Vec<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH").unwrap()).collect()
}

/// These folders, then the helper's, then those of the test's own `PATH`.
pub fn path_with(folders: &[PathBuf]) -> OsString {
    let all = [folders, &[helper_folder()], &inherited_folders()].concat();
    std::env::join_paths(all).unwrap()
}

/// The test's own `PATH`, less each folder that holds one of these programs.
pub fn path_without(programs: &[&str]) -> OsString {
    let mut folders = inherited_folders();
    for program in programs {
        folders.retain(|folder| !folder.join(format!("{program}{EXE_SUFFIX}")).exists());
    }
    std::env::join_paths(folders).unwrap()
}

/// Puts these folders in front of the project's usual `PATH`.
pub fn first_on_path(project: Project, folders: &[PathBuf]) -> Project {
    project.env("PATH", path_with(folders))
}

/// Leaves only these folders of `outside` on the project's `PATH`, and the helper's.
pub fn on_path(project: Project, folders: &[&str]) -> Project {
    let own = folders.iter().map(|folder| project.outside.join(folder));
    let path = std::env::join_paths(own.chain([helper_folder()])).unwrap();
    project.env("PATH", path)
}

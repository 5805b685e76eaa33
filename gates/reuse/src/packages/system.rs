//! The system's package manager: what it has installed, and which folders are its own.

use std::io;
use std::path::Path;
use std::sync::LazyLock;

use gates_host::Os;

use super::survey::Survey;

/// The databases of dpkg, apk and rpm.
const DATABASES: [&str; 6] = [
    "/var/lib/dpkg/status",
    "/lib/apk/db/installed",
    "/var/lib/rpm/rpmdb.sqlite",
    "/var/lib/rpm/Packages",
    "/var/lib/rpm/Packages.db",
    "/usr/lib/sysimage/rpm/rpmdb.sqlite",
];

/// It has a folder for each package, named for its version.
const PACMAN: &str = "/var/lib/pacman/local";

const OWN_FOLDERS: [&str; 6] = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64"];

static DATABASES_HERE: LazyLock<Vec<String>> = LazyLock::new(|| {
    let here = DATABASES.into_iter().filter(|path| exists_on_linux(path));
    here.map(str::to_owned).collect()
});

static HAS_PACMAN: LazyLock<bool> = LazyLock::new(|| exists_on_linux(PACMAN));

fn exists_on_linux(path: &str) -> bool {
    Os::HERE == Os::Linux && Path::new(path).exists()
}

pub(super) fn add_packages(survey: &mut Survey) -> io::Result<()> {
    for database in DATABASES_HERE.iter() {
        survey.watch(Path::new(database));
    }

    // Whole, since an upgrade may change a few bytes in the middle.
    let digests = survey
        .hashes
        .digests_of(DATABASES_HERE.iter(), survey.cancel)?;
    for digest in digests.into_values() {
        survey.add_name(digest);
    }

    if *HAS_PACMAN {
        for entry in survey.list(Path::new(PACMAN)) {
            survey.add_name(entry.name);
        }
    }
    Ok(())
}

/// Whether the system's packages stand for this file or folder. On Windows, whose updates count for
/// nothing, that is Windows' own folder.
pub(crate) fn covers(path: &Path) -> bool {
    match Os::HERE {
        Os::Linux => {
            (*HAS_PACMAN || !DATABASES_HERE.is_empty())
                && OWN_FOLDERS.iter().any(|folder| path.starts_with(folder))
                && !path.starts_with("/usr/local")
        }
        // After the drive and its root.
        Os::Windows => path
            .iter()
            .nth(2)
            .is_some_and(|top| top.eq_ignore_ascii_case("Windows")),
    }
}

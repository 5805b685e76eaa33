//! `gate` continues or cleans, so that its verdict is a fresh clone's, and `run` never cleans.

mod continuing;
mod records;
mod removal;
#[cfg(unix)]
mod tools;
mod work;

use gates_host::files;

use crate::support::Project;

const FROM_CLEAN: &str = "from clean";
const NOTHING: [&str; 0] = [];
const BOTH: [&str; 2] = ["remade out/a.o", "remade out/b.o"];

/// A step that acts as make does with `-MMD`. Each source holds its object's content.
const COMPILE: &str = "'''
helper remake out/a.o a.c + remake out/b.o b.c
echo out/a.o: a.c > out/a.d
echo out/b.o: b.c > out/b.d
'''";

/// A committed project with the sources `a.c` and `b.c`, in which git ignores `out/` and `*.local`.
fn project_of(config: &str) -> Project {
    let project = Project::new(config);
    project
        .write(".gitignore", "out/\n*.local\n")
        .write("a.c", "good")
        .write("b.c", "good")
        .commit();

    project.settle();
    project
}

/// As `project_of`, after a first pass.
fn built(config: &str) -> Project {
    let project = project_of(config);
    project.run("gate").passes();
    project.settle().take_marks();
    project
}

/// Each file in the trash as `NAME: CONTENT`, by its name in the checkout. Sorted.
pub fn trash(project: &Project) -> Vec<String> {
    let runs = files::if_present(files::list(&project.home.join("trash"))).unwrap();
    let mut found = Vec::new();

    for run in runs.iter().flatten() {
        files::walk(&run.path(), &mut |path, meta| {
            if meta.is_file() {
                let name = files::slashed(path.strip_prefix(run.path()).unwrap());
                let content = std::fs::read(path)?;
                found.push(format!("{name}: {}", String::from_utf8_lossy(&content)));
            }
            Ok(())
        })
        .unwrap();
    }

    found.sort();
    found
}

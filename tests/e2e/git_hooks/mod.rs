//! Installed hooks, under the real `git push` and `git commit`.

mod checkouts;
mod commits;
mod installing;
mod pushes;

use crate::support::Project;

pub fn with_remote(project: Project, init: &str) -> Project {
    project.write("state", "good").git(&format!(
        "init {init}; add .; commit -m first; init --bare {init} ../remote.git; \
         remote add origin ../remote.git"
    ));

    project.run("hook install").passes();
    project
}

fn pushed_once(config: &str) -> Project {
    let project = with_remote(Project::new(config), "");
    project.git("push origin main");
    project.take_marks();
    project
}

fn with_submodule(config: &str) -> (Project, Project) {
    let project = Project::new(config);
    let inner = Project::empty();
    inner
        .write("lib.txt", "one\n")
        .git("init; add .; commit -m one");
    project.git(&format!(
        "init; config submodule.recurse true; submodule add '{}' sub",
        inner.root.display()
    ));

    (project, inner)
}

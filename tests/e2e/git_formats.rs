//! Repositories that libgit2 cannot open, or would misread. These need the git program.

use gates_host::files::slashed;

use crate::pre_commit::{local, with_hooks};
use crate::support::Project;

/// Two commits, the second of which changes `in/changed.txt`.
fn history(init: &str) -> Project {
    let project = with_hooks(&local(&[
        "entry: helper mark, files: txt$, require_serial: true",
    ]));
    project
        .write("in/same.txt", "")
        .write("in/changed.txt", "1")
        .write("out/far.txt", "")
        .git(&format!("init {init}; add .; commit -m one; tag base"));

    project.write("in/changed.txt", "2").git("commit -am two");
    project
}

/// Runs the gate in `folder`, and returns the files that it was given.
fn files_seen(project: &Project, folder: &str, flags: &str) -> String {
    project
        .run(&format!("-C {folder} gate --force {flags}"))
        .passes();

    project.take_marks().concat()
}

/// Checks which files a run in `folder` gets: all, the changed ones, a commit's and the staged
/// ones.
#[track_caller]
fn sees_the_right_files(project: &Project, folder: &str, all: &str) {
    assert_eq!(
        [
            files_seen(project, folder, ""),
            files_seen(project, folder, "--since base"),
            files_seen(project, folder, "--rev HEAD --since base")
        ],
        [all, "in/changed.txt", "in/changed.txt"]
    );
    assert_eq!(
        files_seen(project, folder, "--rev HEAD"),
        "in/changed.txt in/same.txt out/far.txt"
    );

    project
        .write(&format!("{folder}/in/new.txt"), "")
        .write(&format!("{folder}/in/intent.txt"), "")
        .git(&format!(
            "-C {folder} add in/new.txt; -C {folder} add -N in/intent.txt"
        ));
    assert_eq!(files_seen(project, folder, "--staged"), "in/new.txt");
}

const ALL: &str = "in/changed.txt in/same.txt out/far.txt";

#[test]
fn sha256() {
    sees_the_right_files(&history("--object-format=sha256"), ".", ALL);
}

#[test]
#[ignore = "needs git 2.45 or newer"]
fn reftable() {
    sees_the_right_files(&history("--ref-format=reftable"), ".", ALL);
}

#[test]
fn split_index_and_skipped_hash() {
    for setting in ["core.splitIndex", "index.skipHash"] {
        let project = history("");
        project.git(&format!("config {setting} true; read-tree HEAD; status"));
        sees_the_right_files(&project, ".", ALL);
    }
}

#[test]
fn version_4_index() {
    let project = history("");
    project.git("update-index --index-version 4 --untracked-cache");
    sees_the_right_files(&project, ".", ALL);
}

#[test]
fn sparse_checkout_and_sparse_index() {
    for flag in ["--no-sparse-index", "--sparse-index"] {
        let project = history("");
        project.git(&format!("sparse-checkout set --cone {flag} in .config"));
        sees_the_right_files(&project, ".", "in/changed.txt in/same.txt");
    }
}

#[test]
fn linked_worktree() {
    let project = history("");
    project.git("worktree add ../linked");
    sees_the_right_files(&project, "../linked", ALL);
}

#[test]
fn partial_clone() {
    let project = history("");
    project.git(&format!(
        "config uploadpack.allowFilter true; clone --filter=blob:none 'file://{}' ../partial",
        slashed(&project.root)
    ));
    sees_the_right_files(&project, "../partial", ALL);

    project.run("-C ../partial gate --rev base").passes();
}

#[test]
fn shallow_clone() {
    let project = history("");
    project.git(&format!(
        "clone --depth=1 'file://{}' ../shallow; -C ../shallow fetch --depth=1 origin tag base",
        slashed(&project.root)
    ));

    project
        .run("-C ../shallow gate --since base")
        .passes()
        .says("so all files are checked");

    project.run("-C ../shallow gate --rev HEAD").passes();
    assert_eq!(project.marks(), [ALL, ALL]);
}

#[test]
fn a_submodule_is_a_directory_and_its_files_are_its_own() {
    let project = history("");
    let inner = history("");
    project.git(&format!(
        "submodule add '{}' sub; commit -m sub",
        inner.root.display()
    ));
    project.write(
        ".pre-commit-config.yaml",
        local(&[
            "entry: helper mark, files: txt$, require_serial: true",
            "entry: helper mark, types: [directory]",
        ]),
    );

    project.run("gate").passes();
    assert_eq!(project.marks(), [ALL, "sub"]);
}

#[test]
#[ignore = "needs git-lfs"]
fn lfs_files_are_neither_changed_nor_large_and_a_snapshot_has_their_content() {
    let project = with_hooks(&crate::pre_commit::stock(
        "{id: check-added-large-files, args: [--maxkb=1, --enforce-all]}",
    ));
    project.config(
        "[hooks]\n\
             [[gate]]\n\
             name = 'g'\n\
             steps = [{ pre-commit = true }, 'cat model.bin', 'helper mark ran']",
    );

    project
        .write("model.bin", "weights\n".repeat(500))
        .git("init; lfs install --local; lfs track *.bin; add .; commit -m one");
    project.git("init --bare ../remote.git; remote add origin ../remote.git");

    project
        .run("hook install")
        .passes()
        .says("then your earlier hook");

    project.run("gate").passes();
    project
        .try_git("push origin main")
        .passes()
        .says("passed these gates before");
    assert!(
        project.outside.join("remote.git/lfs/objects").exists(),
        "the LFS hook did not upload"
    );

    project.git("remote remove origin");
    project
        .run("gate --rev HEAD --force")
        .passes()
        .says("weights\nweights\n");

    project
        .config("[checkout]\nlfs = false\n[[gate]]\nname = 'g'\nsteps = ['cat model.bin']")
        .git("commit -am pointers");
    project.run("gate --rev HEAD").passes().says("oid sha256:");
}

#[test]
fn a_file_that_core_excludes_file_ignores_is_no_source() {
    let project =
        Project::new("[[gate]]\nname = 'g'\nsources = 'src'\nsteps = ['helper mark ran']");
    project.write("src/a.c", "").commit();
    project
        .write("../rules", "*.idx\n")
        .git("config --global core.excludesFile ../rules");

    project.write("src/a.idx", "1").run("gate").passes();
    project.write("src/a.idx", "2").run("gate").passes();
    assert_eq!(project.marks(), ["ran"]);
}

#[cfg(unix)]
#[test]
fn a_file_that_git_does_not_ignore_is_always_a_source() {
    for (sources, arrange, file) in [
        (
            "src/link/*.c",
            "mkdir real; echo '*.c' >.gitignore; touch real/a.c; git add -f real; \
             ln -s ../real src/link",
            "real/a.c",
        ),
        ("src", "echo '*.{c,o}' >.gitignore", "src/a.c"),
        (
            "src",
            "printf '*.c\\n![[:lower:]].c' >.gitignore",
            "src/a.c",
        ),
        (
            "src",
            "mkdir -p ../xdg/git; echo '*.c' >../xdg/git/ignore; \
             git config core.excludesFile other",
            "src/a.c",
        ),
        (
            "src",
            "echo '*.c' >rules; ln -s ../rules src/.gitignore",
            "src/a.c",
        ),
        (
            "src",
            "printf '*.c\\n!A.c' >.gitignore; git config core.ignoreCase true",
            "src/a.c",
        ),
    ] {
        let project = Project::new(&format!(
            "[[gate]]\nname = 'g'\nsources = '{sources}'\nsteps = ['test ! -s {file}']"
        ));
        let settings = project.outside.join("xdg");
        let project = project.env("XDG_CONFIG_HOME", settings);
        project.write("src/keep", "").git("init");
        project.sh(arrange).passes();

        project.write(file, "").run("gate").passes();
        project
            .write(file, "broken")
            .try_git(&format!("check-ignore {file}"))
            .exits(1);
        assert_eq!(project.run("gate").code, Some(1), "{arrange}");
    }
}

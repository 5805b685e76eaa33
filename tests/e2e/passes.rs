//! A pass is remembered by content: it stands for a commit that is made afterwards, unless a fresh
//! clone of that commit could fail.

use crate::support::{Outcome, Project, REMEMBERED, finish, gate_of};

const CHECK: &str = "'helper require good data'";

/// A project with one commit, in which git ignores `build/`, `sdk/` and `*.local`.
fn project_with(steps: &str) -> Project {
    let project = Project::new(&format!("[hooks]\n{}", gate_of(steps)));
    project
        .write(".gitignore", "build/\nsdk/\n*.local\n")
        .write("data", "good")
        .write("src/a.c", "a")
        .commit();
    project
}

fn pass(project: &Project) {
    project.run("gate").passes().never_says("note:");
}

/// Looks HEAD's pass up as a push does.
fn check_head(project: &Project) -> Outcome {
    project.run("gate --rev HEAD")
}

#[test]
fn a_pass_stands_for_edits_that_are_committed_afterwards() {
    let project = project_with(CHECK);
    project
        .write("data", "good, and better")
        .write("new/b.c", "b")
        .write("staged.c", "c")
        .remove("src/a.c")
        .git("add staged.c");
    let objects = project.git("count-objects");
    pass(&project);
    assert_eq!(project.git("count-objects"), objects);

    project.git("commit -am one; add new; commit -m two");
    check_head(&project).passes().says(REMEMBERED);

    // On Windows, the gate may have read the source that this commit lacks.
    let earlier = project.run("gate --rev HEAD~").passes();
    assert_eq!(earlier.all().contains(REMEMBERED), cfg!(unix));
}

#[test]
fn a_pass_before_the_first_commit_stands_for_it() {
    let project = Project::new(&format!("[hooks]\n{}", gate_of(CHECK)));
    project.write("data", "good").git("init");
    pass(&project);

    project.commit();
    check_head(&project).passes().says(REMEMBERED);
}

#[test]
fn a_commit_with_other_content_runs_and_a_file_is_named() {
    for (name, git) in [
        ("data", "add data"),
        ("src/a.c", "commit -m part src/a.c; checkout data"),
        ("late", "add ."),
    ] {
        let project = project_with(CHECK);
        pass(project.write("data", "good too").write("src/a.c", "b"));

        let named = if name == "late" { name } else { "data" };
        project.write(name, "b").git(git);
        project.git("commit --allow-empty -am rest");
        check_head(&project).says(&format!(
            "since {named} is not as it was when g last passed"
        ));
    }
}

#[test]
fn an_everyday_checkout_gets_its_push_for_free() {
    let project = project_with("'helper remake build/gates/app src/a.c'");
    project
        .write(".vscode/settings.json", "{}")
        .write("build/ide/app", "")
        .write("build/app", "")
        .write("src/a.c", "int notes;");
    if cfg!(unix) {
        project.write("notes", "").write("scratch/a.c", "");
    } else {
        project.write(".git/info/exclude", ".vscode\n");
    }

    for edit in ["int notes;", "int notes, more;"] {
        pass(project.write("src/a.c", edit));
        project.git("commit -am edit");
        check_head(&project).passes().says(REMEMBERED);
    }
}

#[cfg(unix)]
#[test]
fn a_scratch_file_among_the_sources_costs_nothing_though_a_readme_names_it() {
    let project = project_with(CHECK);
    project
        .config(&format!("[hooks]\n{}\nsources = ['**']", gate_of(CHECK)))
        .write("README.md", "notes.txt")
        .commit();

    project.write("notes.txt", "").run("gate --only g").passes();
    project.run("gate").passes().says("nothing has changed");
    check_head(&project).passes().says(REMEMBERED);
}

#[test]
fn a_pass_needs_the_new_files_that_it_read() {
    for staging in ["status", "add more", "add -N more"] {
        let project = project_with("'helper require good more'");
        project.write("more", "good").git(staging);
        pass(&project);
        check_head(&project)
            .exits(1)
            .says("since g read more, which the commit lacks");

        project.commit();
        check_head(&project).passes().says(REMEMBERED);
    }
}

#[test]
fn a_pass_needs_what_a_step_or_a_variable_names() {
    for step in [
        "'echo -Isrc/my.local/x'",
        "{ run = 'helper mark', env.FILE = 'my.local' }",
    ] {
        let project = project_with(step);
        pass(project.write("src/my.local", ""));
        check_head(&project).says(if cfg!(unix) {
            "g may need src/my.local, which the commit lacks (its steps or variables name it)"
        } else {
            "g read src/my.local, which the commit lacks"
        });
    }
}

#[test]
fn a_pass_needs_a_file_of_a_new_folder_that_is_committed_without_it() {
    let project = project_with("'test -e new/flag'");
    pass(project.write("new/a.c", "").write("new/flag", ""));

    project.git("add new/a.c; commit -m part");
    check_head(&project)
        .exits(1)
        .says("new/flag, which the commit lacks");
}

#[test]
fn a_pass_holds_again_once_the_file_that_it_may_have_needed_is_gone() {
    let project = project_with("'echo my.local'");
    pass(project.write("my.local", "").settle());
    pass(project.remove("my.local"));
    check_head(&project).passes().says(REMEMBERED);
}

#[test]
fn a_gate_that_asks_git_for_its_files_has_not_checked_an_untracked_one() {
    let project = project_with("'git ls-files'");
    pass(project.write("new.c", ""));

    project.commit();
    check_head(&project)
        .passes()
        .says("the gates must run")
        .never_says(REMEMBERED);
}

#[test]
fn hooks_have_checked_a_staged_file_and_not_an_untracked_one() {
    for (staging, says) in [
        ("status", "new.c was untracked when it passed"),
        ("add new.c", REMEMBERED),
    ] {
        let project = project_with("{ pre-commit = true }");
        let hooks = crate::pre_commit::stock("{id: trailing-whitespace}");
        project.write(".pre-commit-config.yaml", hooks).commit();
        project.write("new.c", "").git(staging);
        project.run("gate").passes();

        project.commit();
        check_head(&project).passes().says(says);
    }
}

#[test]
fn a_pass_from_a_clean_copy_stands_as_one_in_place_does() {
    let build = "'mkdir -p build; test -e build/a.o || cp data build/a.o; cat build/a.o'";
    let project = project_with(&format!("{build}, {{ pre-commit = true }}"));
    let hooks = crate::pre_commit::stock("{id: trailing-whitespace}");
    project.write(".pre-commit-config.yaml", hooks).commit();

    project
        .write("build/a.o", "mine")
        .write("data", "new")
        .write("new.txt", "");
    project.settle().run("gate").passes().says("clean copy");
    project.git("commit -am edit");
    check_head(&project).passes().says(REMEMBERED);

    project.commit();
    check_head(&project).says("new.txt was untracked when it passed");
}

#[test]
fn a_pass_of_a_gate_that_asked_git_for_head_stands_for_that_commit_alone() {
    let project = project_with("'git rev-parse HEAD'");
    pass(&project);
    check_head(&project).passes().says(REMEMBERED);

    project.git("commit --allow-empty -m other");
    check_head(&project).passes().says("since g ran git");
}

#[test]
fn a_failure_takes_the_pass_on_its_content_away_and_no_other() {
    let project = project_with(&format!("{CHECK}, 'test ! -e ../broken'"));
    pass(&project);
    pass(project.write("data", "good too").settle());
    project.write("../broken", "").run("gate").exits(1);
    project.remove("../broken").commit();

    project.run("gate --rev HEAD~").passes().says(REMEMBERED);
    check_head(&project)
        .passes()
        .says("since g has failed on this content");
    check_head(&project).passes().says(REMEMBERED);
}

#[test]
fn a_file_that_changes_during_the_run_is_not_known_to_have_passed() {
    let project = project_with("'echo more >> src/a.c'");
    project.run("gate").passes();
    check_head(&project).says("src/a.c changed during the run");

    let project = project_with("'echo more >> new.c'");
    project.write("new.c", "").run("gate").passes();
    project.write("new.c", "").commit();
    check_head(&project).says("new.c is not as it was");
}

#[test]
fn the_variable_that_differs_is_named() {
    let project = project_with(CHECK);
    check_head(&project).says("the gates must run, since g has no pass on record");

    finish(project.command("gate --rev HEAD").env("CXXFLAGS", "-O0"))
        .says("CXXFLAGS is not as it was when g passed");
}

#[test]
fn a_file_counts_as_a_checkout_would_write_it() {
    for (autocrlf, says) in [("true", REMEMBERED), ("input", "data is not as it was")] {
        let project = project_with(CHECK);
        project.git(&format!("config core.autocrlf {autocrlf}"));
        pass(project.write("data", "good\r\n"));

        project.git("commit -am lines");
        check_head(&project).passes().says(says);
    }
}

#[test]
fn an_edit_that_git_was_told_not_to_see_counts() {
    for flag in ["--assume-unchanged", "--skip-worktree"] {
        let project = project_with(CHECK);
        project.write("data", "bad").commit();
        project.git(&format!("update-index {flag} data"));
        pass(project.write("data", "good"));
        check_head(&project).exits(1).says("data is not as it was");
    }
}

#[test]
fn a_project_in_a_subfolder_goes_by_the_whole_repository() {
    let project = Project::empty();
    let config = format!(
        "version = 1\n[hooks]\n{}",
        gate_of(&format!("{CHECK}, 'echo ../extra'"))
    );
    project
        .write("cpp/.config/gates.toml", config)
        .write("cpp/data", "good")
        .commit();

    project.write("cpp/data", "good too").write("extra", "");
    project.run("-C cpp gate").passes();
    project.git("commit -am edit");
    project
        .run("-C cpp gate --rev HEAD")
        .says("extra, which the commit lacks");

    project.commit();
    project.run("-C cpp gate --rev HEAD").says(REMEMBERED);
}

#[test]
fn a_submodule_counts_by_the_commit_that_it_holds() {
    let project = project_with("'helper require good sub/data'");
    project.write("../library/data", "good");
    project.git("-C ../library init; -C ../library add .; -C ../library commit -m one");
    project.git("-c protocol.file.allow=always submodule add ../library sub");
    pass(&project);
    project.git("commit -m library");
    check_head(&project).passes().says(REMEMBERED);

    project
        .write("sub/data", "bad")
        .git("-C sub commit -am bad; commit -am bad");
    pass(project.write("sub/data", "good"));
    check_head(&project).exits(1).says("sub is not as it was");
}

#[test]
fn a_pass_whose_file_is_cut_short_counts_as_none() {
    for damaged in 0..2 {
        let project = project_with(CHECK);
        pass(&project);

        let mut entries = gates_host::files::list(&project.home.join("passes")).unwrap();
        entries.sort_by_key(|entry| entry.metadata().unwrap().len());
        let path = entries[damaged].path();
        let bytes = std::fs::read(&path).unwrap();
        std::fs::write(path, &bytes[..bytes.len() - 2]).unwrap();

        check_head(&project)
            .passes()
            .says("g has no pass on record");
        check_head(&project).passes().says(REMEMBERED);
    }
}

#[cfg(unix)]
mod with_a_shell {
    use super::*;

    fn project_with_script(script: &str) -> Project {
        let project = project_with("'sh check.sh'");
        project.write("check.sh", script).commit();
        project
    }

    #[test]
    fn a_pass_needs_what_a_script_names() {
        let project = project_with_script("test -d sdk");
        pass(project.write("sdk/there", ""));
        check_head(&project).exits(1).says("(check.sh names it)");
    }

    #[test]
    fn a_pass_needs_a_file_of_the_users_among_those_that_gates_made() {
        let project = project_with_script("mkdir -p build; echo > build/app; test -e build/key");
        project.run("gate").exits(1);
        pass(project.write("build/key", ""));
        check_head(&project).exits(1).says("g may need build/key,");
    }

    #[test]
    fn a_skipped_gate_still_needs_what_its_last_run_did() {
        let project = project_with_script("test -d sdk");
        let gate = gate_of("'sh check.sh'");
        project
            .config(&format!("[hooks]\n{gate}\nsources = ['check.sh']"))
            .commit();
        pass(project.write("sdk/there", ""));

        project.remove("sdk").run("gate");
        check_head(&project).exits(1);
    }

    #[test]
    fn a_pass_needs_an_empty_folder_also_once_it_holds_what_the_gate_made() {
        let project = project_with_script("echo made > obj/a.local");
        std::fs::create_dir(project.path("obj")).unwrap();
        pass(&project);
        pass(&project);
        check_head(&project).exits(1).says("g may need obj,");
    }

    #[test]
    fn a_pass_needs_what_a_listing_showed() {
        let project = project_with_script("test $(ls src | wc -l) = 2");
        pass(project.write("src/b.local", ""));
        check_head(&project)
            .exits(1)
            .says("(it listed that folder)");
    }

    #[test]
    fn a_mode_counts_as_it_is_on_disk() {
        let project = project_with("'sh -c ./check.sh'");
        project.write("check.sh", "#!/bin/sh\n").commit();
        project.git("config core.fileMode false");
        finish(project.tool("chmod").args(["+x", "check.sh"])).passes();
        pass(&project);
        check_head(&project)
            .exits(1)
            .says("check.sh is not as it was");

        project.git("update-index --chmod=+x check.sh; commit -m mode");
        check_head(&project).passes().says(REMEMBERED);
    }
}

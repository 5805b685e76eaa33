use std::fs;
use std::path::PathBuf;

use gates_host::cancel::CancelToken;
use gates_host::env::Env;
use gates_host::process::{Command, Owner, Stdio};
use gates_host::{files, hash};

use super::*;
use crate::listing::FileDigests;

/// A repository with one commit, in the folder `root`.
struct Checkout {
    root: PathBuf,
    _temp: tempfile::TempDir,
}

impl Checkout {
    fn new() -> Checkout {
        let temp = tempfile::tempdir().unwrap();
        let root = files::canonical(temp.path()).unwrap().join("root");
        files::create_dir_all(&root.join("sub")).unwrap();
        fs::write(root.join("a"), "a").unwrap();

        let checkout = Checkout { root, _temp: temp };
        for command in ["init -b main", "add a", "commit -m a"] {
            checkout.git(command);
        }
        checkout
    }

    fn git(&self, arguments: &str) -> String {
        self.git_with(arguments, &[])
    }

    fn git_with(&self, arguments: &str, variables: &[(&str, std::ffi::OsString)]) -> String {
        let mut env = Env::inherited();
        env.set("GIT_CONFIG_GLOBAL", self.root.with_file_name("none"));
        for (name, value) in variables {
            env.set(name, value);
        }

        let command = Command::find("git", &self.root, &env).unwrap();
        let command = command.args(["-c", "user.name=t", "-c", "user.email=t@example.invalid"]);
        let output = command
            .args(arguments.split(' '))
            .run(&Owner::standalone(), Stdio::ANSWER);
        String::from_utf8_lossy(&output.unwrap().stdout)
            .trim()
            .to_owned()
    }

    fn new_file(&self) -> PathBuf {
        self.root.with_file_name(hash::random().to_string())
    }

    fn reads_of(&self, arguments: &str) -> String {
        let trace = GitTrace::with_setting(self.new_file(), None);
        self.git_with(arguments, &trace.variables());
        trace.reads(&self.root).join(" ").replace("git:", "")
    }

    fn digests(&self, state: &GitState) -> FileDigests {
        let names = Part::ALL.map(|part| part.name().to_owned());
        state
            .digests_of(&Vec::from_iter(&names), &CancelToken::default())
            .unwrap()
    }

    fn changed_by(&self, change: impl FnOnce()) -> String {
        let state = GitState::of_checkout(&self.root);
        let before = self.digests(&state);
        change();

        let mut after = self.digests(&state);
        after.retain(|name, digest| before[name] != *digest);
        Vec::from_iter(after.into_keys())
            .join(" ")
            .replace("git:", "")
    }
}

#[test]
fn a_command_reads_what_it_can_see_of_this_repository() {
    let checkout = Checkout::new();
    for (command, reads) in [
        ("--version", ""),
        ("grep a", ""),
        ("ls-files", ""),
        ("rev-parse --show-toplevel", ""),
        ("init inner", ""),
        ("-C inner describe --always", ""),
        ("clone inner ../elsewhere", ""),
        ("-C ../elsewhere status", ""),
        ("clone . ../copy", "HEAD tags"),
        ("rev-parse --short HEAD", "HEAD tags"),
        ("-C sub log -1", "HEAD tags"),
        ("-C sub --git-dir=../.git describe --always", "HEAD tags"),
        ("-c alias.d=describe d --always --dirty", "HEAD tags dirty"),
        ("rev-parse --abbrev-ref HEAD", "HEAD tags branch"),
        ("merge-base HEAD origin/main", "HEAD tags remotes"),
        ("diff --quiet", "HEAD tags edits"),
        ("status --porcelain", "HEAD tags edits untracked"),
    ] {
        assert_eq!(checkout.reads_of(command), reads, "git {command}");
    }
}

#[test]
fn the_users_own_trace_stays_theirs() {
    let checkout = Checkout::new();
    let theirs = [("GIT_TRACE2_EVENT", checkout.new_file().into_os_string())];
    checkout.git_with("status", &theirs);

    let trace = GitTrace::with_setting(checkout.new_file(), Some(theirs[0].1.clone()));
    assert!(trace.variables().is_empty());
    checkout.git_with("log", &theirs);
    assert_eq!(trace.reads(&checkout.root), ["git:HEAD", "git:tags"]);

    let to_terminal = GitTrace::with_setting(checkout.new_file(), Some("1".into()));
    assert!(to_terminal.variables().is_empty());
    assert!(
        to_terminal
            .reads(&checkout.root)
            .contains(&"git:HEAD".to_owned())
    );
}

#[test]
fn each_part_changes_by_itself() {
    let checkout = Checkout::new();
    for (command, changed) in [
        ("tag v1", "tags"),
        ("commit --allow-empty -m b", "HEAD"),
        ("checkout -b other", "branch"),
        ("update-ref refs/remotes/origin/main HEAD", "remotes"),
        ("rm a", "dirty edits"),
    ] {
        assert_eq!(
            checkout.changed_by(|| drop(checkout.git(command))),
            changed,
            "git {command}"
        );
    }

    let scratch = checkout.root.join("scratch");
    assert_eq!(
        checkout.changed_by(|| fs::write(scratch, "").unwrap()),
        "untracked"
    );
    assert_eq!(
        checkout.changed_by(|| drop(checkout.git("add scratch"))),
        "edits untracked"
    );
}

#[test]
fn a_commit_has_the_state_of_a_clean_checkout_of_it() {
    let checkout = Checkout::new();
    checkout.git("checkout --detach");
    let commit = checkout.git("rev-parse HEAD");
    let then = checkout.digests(&GitState::of_checkout(&checkout.root));

    checkout.git("commit --allow-empty -m b");
    fs::write(checkout.root.join("a"), "edited").unwrap();
    assert_eq!(
        checkout.digests(&GitState::of_commit(&checkout.root, &commit)),
        then
    );
}

//! Git repositories for tests. libgit2 is used where it will do, since a process is slow to start
//! under Wine.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, SystemTime};

use git2::{IndexAddOption, Repository, RepositoryInitOptions, Signature};

use super::{Outcome, Project, finish, wait_until};

const USER_CONFIG: &str = r#"[user]
name = Test
email = test@example.com
[init]
defaultBranch = main
[protocol "file"]
allow = always
"#;

impl Project {
    /// Runs git, which may fail. The arguments are split as a shell would.
    pub fn try_git(&self, arguments: &str) -> Outcome {
        finish(&mut self.git_command(arguments))
    }

    /// A command for git. Writes the user's git config first, if there is none.
    pub fn git_command(&self, arguments: &str) -> Command {
        let config = self.outside.join("user/.gitconfig");
        if !config.exists() {
            fs::write(config, USER_CONFIG).unwrap();
        }

        let mut command = self.tool("git");
        command.args(shlex::split(arguments).unwrap());
        command
    }

    /// Runs git once for each part between `;`, and returns the last one's trimmed output.
    #[track_caller]
    pub fn git(&self, commands: &str) -> String {
        let mut output = String::new();
        for command in commands.split(';') {
            output = self.try_git(command).passes().stdout;
        }

        output.trim().to_owned()
    }

    /// Adds every file to the index, in a new repository if there is none.
    pub fn stage(&self) -> &Project {
        let repo = open_or_init(&self.root);
        let mut index = repo.index().unwrap();
        index.add_all(["*"], IndexAddOption::DEFAULT, None).unwrap();
        index.write().unwrap();
        self
    }

    /// Commits every file, runs no hook, and returns the commit's id.
    pub fn commit(&self) -> String {
        self.stage();

        let repo = Repository::open(&self.root).unwrap();
        let tree_id = repo.index().unwrap().write_tree().unwrap();
        let tree = repo.find_tree(tree_id).unwrap();
        let parent = repo.head().and_then(|head| head.peel_to_commit()).ok();
        let parents = Vec::from_iter(&parent);
        let author = Signature::now("Test", "test@example.com").unwrap();

        let id = repo.commit(Some("HEAD"), &author, &author, "a change", &tree, &parents);
        id.unwrap().to_string()
    }

    /// Waits until the clock has passed every file's time, so that xtask may remember the files.
    pub fn settle(&self) -> &Project {
        let probe = self.outside.join("clock");
        let deadline = file_system_time(&probe) + Duration::from_millis(25);

        wait_until("the clock has moved", || {
            file_system_time(&probe) > deadline
        });
        self
    }
}

fn open_or_init(root: &Path) -> Repository {
    if let Ok(repo) = Repository::open(root) {
        return repo;
    }

    Repository::init_opts(root, RepositoryInitOptions::new().initial_head("main")).unwrap()
}

/// Writes `probe`, and returns the time that the file system gave it.
fn file_system_time(probe: &Path) -> SystemTime {
    fs::write(probe, "x").unwrap();
    probe.metadata().unwrap().modified().unwrap()
}

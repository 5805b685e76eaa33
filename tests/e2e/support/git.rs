//! Repositories for tests: through libgit2 where that will do, since a process is slow to start under Wine.

use super::{Outcome, Project, finish};

impl Project {
    /// The git program, with arguments split as a shell would.
    pub fn try_git(&self, arguments: &str) -> Outcome {
        finish(&mut self.git_command(arguments))
    }

    pub fn git_command(&self, arguments: &str) -> std::process::Command {
        let config = self.outside.join("user/.gitconfig");
        if !config.exists() {
            let settings = "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n[protocol \"file\"]\nallow = always\n";
            std::fs::write(config, settings).unwrap();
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
        let repo = git2::Repository::open(&self.root)
            .or_else(|_| {
                git2::Repository::init_opts(
                    &self.root,
                    git2::RepositoryInitOptions::new().initial_head("main"),
                )
            })
            .unwrap();
        let mut index = repo.index().unwrap();
        index
            .add_all(["*"], git2::IndexAddOption::DEFAULT, None)
            .unwrap();
        index.write().unwrap();
        self
    }

    /// Commits every file, runs no hook, and returns the commit's id.
    pub fn commit(&self) -> String {
        let repo = git2::Repository::open(&self.stage().root).unwrap();
        let who = git2::Signature::now("Test", "test@example.com").unwrap();
        let tree = repo
            .find_tree(repo.index().unwrap().write_tree().unwrap())
            .unwrap();
        let parent = repo.head().and_then(|head| head.peel_to_commit()).ok();
        repo.commit(
            Some("HEAD"),
            &who,
            &who,
            "a change",
            &tree,
            &Vec::from_iter(&parent),
        )
        .unwrap()
        .to_string()
    }

    /// Waits until the clock has passed every file's time, so that xtask may remember the files.
    pub fn settle(&self) -> &Project {
        let probe = self.outside.join("clock");
        let time = || {
            std::fs::write(&probe, "x")
                .and_then(|()| probe.metadata()?.modified())
                .unwrap()
        };

        let start = time();
        super::wait_until("the clock has moved", || {
            time() > start + std::time::Duration::from_millis(25)
        });
        self
    }
}

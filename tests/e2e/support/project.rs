//! A temporary project, and the isolated environment in which programs run on it.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use gates_host::files;

use super::held::{Held, Listener};
use super::outcome::{Outcome, Running, finish, wait_until};
use super::paths::{canonical, helper, repository, xtask};
use super::search_path::path_with;

/// Variables whose names start with one of these are not passed on from the test's environment.
const FOREIGN_PREFIXES: &[&str] = &[
    // Git for Windows' shell rewrites the Unix paths in these, so a hook would see other values.
    "CARGO_TARGET_X86_64_PC_WINDOWS_",
    "CI",
    "CUDA",
    "NVCC",
    "CCACHE_",
    "SCCACHE_",
    "CMAKE_",
    "CARGO_MANIFEST_",
    "GITHUB_",
    "GATES_",
    "GIT_",
    "AWS_",
    "SKIP",
    "NO_COLOR",
    "CLICOLOR",
    "JENKINS_",
    "TF_BUILD",
];

/// A project in a temporary folder, which is removed on drop.
pub struct Project {
    /// The folder's name has a space and a non-ASCII letter, so that every test covers both.
    pub root: PathBuf,
    /// `GATES_HOME`.
    pub home: PathBuf,
    /// The parent of `root` and `home`, which also holds the test's own files.
    pub outside: PathBuf,
    /// The program, and any words before its arguments.
    pub program: Vec<OsString>,
    env: Vec<(String, OsString)>,
    listener: Listener,
    _temp: tempfile::TempDir,
}

/// One gate named `g`, with these steps.
pub fn gate_of(steps: &str) -> String {
    format!("[[gate]]\nname = 'g'\nsteps = [{steps}]\n")
}

impl Project {
    /// A project without any file.
    pub fn empty() -> Project {
        let temp = tempfile::tempdir().unwrap();
        let outside = canonical(temp.path());
        let root = outside.join("my prøject");
        let home = outside.join("state");
        fs::create_dir_all(outside.join("user")).unwrap();
        fs::create_dir(&root).unwrap();
        Project {
            root,
            home,
            outside,
            program: vec![xtask().into()],
            env: Vec::new(),
            listener: Listener::new(),
            _temp: temp,
        }
    }

    /// A project with this config, to which the `version` line is added.
    pub fn new(config: &str) -> Project {
        let project = Project::empty();
        project.config(config);
        project
    }

    /// A project with one gate named `g`, which has these steps.
    pub fn with_steps(steps: &str) -> Project {
        Project::new(&gate_of(steps))
    }

    /// One step, whose command needs no quoting for TOML.
    pub fn with_command(command: &str) -> Project {
        Project::with_steps(&format!("'''\n{command}\n'''"))
    }

    /// A copy of a folder under examples/.
    pub fn example(name: &str) -> Project {
        let project = Project::empty();
        let from = repository().join("examples").join(name);
        let mut copy = |path: &Path, meta: &fs::Metadata| {
            let relative = path.strip_prefix(&from).unwrap();
            if relative.starts_with("build") || relative.starts_with("dist") {
                return Ok(());
            }

            let target = project.root.join(relative);
            if meta.is_dir() {
                fs::create_dir_all(target)
            } else {
                fs::copy(path, target).map(drop)
            }
        };

        files::walk(&from, &mut copy).unwrap();
        project
    }

    /// Replaces the config, and adds the `version` line.
    pub fn config(&self, config: &str) -> &Project {
        self.write(".config/gates.toml", format!("version = 1\n{config}"))
    }

    /// Sets a variable for every program that runs in the project.
    pub fn env(mut self, name: &str, value: impl Into<OsString>) -> Project {
        self.env.push((name.to_owned(), value.into()));
        self
    }

    /// A copy of the helper that answers every call with `says`.
    pub fn fake_tool(&self, name: &str, says: &str) -> PathBuf {
        let path = self.prepare_program_path(name);
        let _ = fs::remove_file(&path);

        // Another process makes the copy. If this one had the file open for writing, a parallel
        // test's child could inherit the descriptor, and the file could not be started.
        finish(self.tool(helper()).arg("copy-self").arg(&path)).passes();

        fs::write(path.with_extension("says"), says).unwrap();
        path
    }

    /// Makes the project run a copy of the binary, which lies in `outside`.
    pub fn use_copy_of_xtask(&mut self, name: &str) -> PathBuf {
        let copy = self.prepare_program_path(name);

        // Another process makes the copy, for the reason given in `fake_tool`.
        finish(self.tool(helper()).arg("copy").arg(xtask()).arg(&copy)).passes();

        // Windows gives a copy the time of its original.
        files::set_modified(&copy, SystemTime::now()).unwrap();

        self.program = vec![copy.clone().into()];
        copy
    }

    /// The path for a program in `outside`. Creates its folder.
    fn prepare_program_path(&self, name: &str) -> PathBuf {
        let file_name = format!("{name}{}", std::env::consts::EXE_SUFFIX);
        let path = self.outside.join(file_name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Project {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    /// Writes a file that no gate reads, where that can be told. On Windows every file counts.
    pub fn write_unread(&self, name: &str, content: &str) -> &Project {
        if cfg!(unix) {
            self.write(name, content);
        }
        self
    }

    /// Writes a file and dates it a day back, as `mv` or `cp -p` from an old file would.
    pub fn write_with_old_time(&self, name: &str, content: impl AsRef<[u8]>) -> &Project {
        let yesterday = SystemTime::now() - Duration::from_secs(86_400);
        self.write(name, content);
        files::set_modified(&self.path(name), yesterday).unwrap();
        self
    }

    /// Writes a file that exists, and gives it back the time that it had.
    pub fn write_with_same_time(&self, name: &str, content: &str) -> &Project {
        let time = self.modified(name);
        self.write(name, content);
        files::set_modified(&self.path(name), time).unwrap();
        self
    }

    /// Writes a script that can be started.
    pub fn write_executable(&self, name: &str, script: &str) -> &Project {
        if cfg!(windows) {
            return self.write(name, script);
        }

        let draft = self.outside.join("draft");
        fs::write(&draft, script).unwrap();
        files::set_mode(&fs::File::open(&draft).unwrap(), 0o755).unwrap();

        // Another process makes the copy, for the reason given in `fake_tool`.
        let path = self.remove(name).path(name);
        files::create_parent(&path).unwrap();
        finish(self.tool(helper()).arg("copy").arg(draft).arg(path)).passes();
        self
    }

    pub fn remove(&self, name: &str) -> &Project {
        files::remove(&self.path(name)).unwrap();
        self
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn modified(&self, name: &str) -> SystemTime {
        self.path(name).metadata().unwrap().modified().unwrap()
    }

    pub fn has(&self, name: &str) -> bool {
        self.path(name).symlink_metadata().is_ok()
    }

    /// What `helper mark` has recorded, in order.
    pub fn marks(&self) -> Vec<String> {
        fs::read_to_string(self.outside.join("marks"))
            .unwrap_or_default()
            .lines()
            .map(str::to_owned)
            .collect()
    }

    /// Returns the marks, and clears them.
    pub fn take_marks(&self) -> Vec<String> {
        let marks = self.marks();
        fs::write(self.outside.join("marks"), "").unwrap();
        marks
    }

    /// Waits for `helper hold NAME`, or for the process that `helper leave HOW NAME` started.
    pub fn held(&self, name: &str) -> Held {
        self.listener.wait_for(name)
    }

    /// The helper's processes that have connected so far, less those that `held` has returned.
    pub fn all_held(&self) -> Vec<Held> {
        self.listener.take_all()
    }

    /// A command for any program, in the project's folder and environment.
    pub fn tool(&self, program: impl AsRef<OsStr>) -> Command {
        let folder = if self.root.exists() {
            &self.root
        } else {
            &self.outside
        };

        let mut command = Command::new(program);
        command
            .current_dir(folder)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        self.isolate(&mut command);

        // What the helper needs.
        command
            .env("PATH", path_with(&[]))
            .env("GATES_TEST_MARKS", self.outside.join("marks"))
            .env("GATES_TEST_PORT", self.listener.port.to_string())
            .env("TEST_XTASK", xtask());

        for (name, value) in &self.env {
            command.env(name, value);
        }
        command
    }

    /// Runs a script in `sh`, which stops at the first line that fails.
    #[cfg(unix)]
    pub fn sh(&self, script: &str) -> Outcome {
        finish(self.tool("sh").args(["-ec", script]))
    }

    /// Keeps the command away from this machine's settings, state and credentials.
    fn isolate(&self, command: &mut Command) {
        for (name, _) in std::env::vars_os() {
            if is_foreign(&name) {
                command.env_remove(name);
            }
        }

        command
            .env("GATES_HOME", &self.home)
            .env("GATES_GPU_LEASES", self.outside.join("leases"))
            .env("GIT_CONFIG_GLOBAL", self.outside.join("user/.gitconfig"))
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("XDG_CONFIG_HOME", self.outside.join("user/config"))
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .env("AWS_CONFIG_FILE", self.outside.join("user/aws-config"))
            .env(
                "AWS_SHARED_CREDENTIALS_FILE",
                self.outside.join("user/credentials"),
            );
    }

    /// The binary, with arguments split as a shell would.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.tool(&self.program[0]);
        command
            .args(&self.program[1..])
            .args(shlex::split(arguments).unwrap());
        command
    }

    /// Starts the binary, and does not wait for it.
    pub fn start(&self, arguments: &str) -> Running {
        Running::start(&mut self.command(arguments))
    }

    /// Runs the binary to its end.
    pub fn run(&self, arguments: &str) -> Outcome {
        self.start(arguments).finish()
    }

    /// Runs the default gates, requires a pass, and returns what the steps printed.
    #[track_caller]
    pub fn output(&self) -> String {
        self.run("gate --format json").passes().step_output()
    }

    /// The files in the journal folder.
    pub fn journals(&self) -> Vec<PathBuf> {
        fs::read_dir(self.home.join("journal"))
            .into_iter()
            .flatten()
            .map(|entry| entry.unwrap().path())
            .collect()
    }

    /// Waits until every guardian has finished, which is when no journal is left.
    pub fn wait_for_guardians(&self) {
        wait_until("the journal is gone", || {
            self.journals()
                .iter()
                .all(|path| path.extension().is_some_and(|ending| ending != "jsonl"))
        });
    }

    /// Asserts that no journal and no temporary folder is left.
    #[track_caller]
    pub fn assert_nothing_pending(&self) {
        assert_eq!(self.journals(), Vec::<PathBuf>::new());
        assert_eq!(
            fs::read_dir(self.home.join("tmp"))
                .into_iter()
                .flatten()
                .count(),
            0,
            "tmp was left behind"
        );
    }
}

fn is_foreign(variable: &OsStr) -> bool {
    let name = variable.to_string_lossy();
    FOREIGN_PREFIXES
        .iter()
        .any(|prefix| name.starts_with(prefix))
}

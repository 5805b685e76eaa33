//! The one builder that all tests use.

#[cfg(unix)]
pub mod c_project;
mod git;
mod held;
mod outcome;
pub mod server;
mod sources;
pub mod system;
#[cfg(unix)]
pub mod terminal;

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub use self::sources::{product_crates, product_sources};
pub use held::Held;
pub use outcome::{Outcome, Running};

/// What the machine that runs the tests must not pass on.
const FOREIGN_PREFIXES: &[&str] = &[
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

pub struct Project {
    /// Its name has a space and a non-ASCII letter, so that every test covers those.
    pub root: PathBuf,
    pub home: PathBuf,
    /// Holds both, and the test's own files.
    pub outside: PathBuf,
    /// The program, and any words before its arguments.
    pub program: Vec<OsString>,
    env: Vec<(String, OsString)>,
    meeting: held::Meeting,
    _temp: tempfile::TempDir,
}

pub fn canonical(path: impl AsRef<Path>) -> PathBuf {
    gates_host::files::canonical(path.as_ref()).unwrap()
}

pub fn xtask() -> PathBuf {
    canonical(env!("CARGO_BIN_EXE_xtask-under-test"))
}

pub fn helper() -> PathBuf {
    canonical(env!("CARGO_BIN_EXE_helper"))
}

pub fn repository() -> PathBuf {
    canonical(Path::new(env!("CARGO_MANIFEST_DIR")).join(".."))
}

/// A variable that CI sets for the tests that need more than Rust and git.
pub fn provided(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| {
        panic!("{name} is not set; see docs/development.md for the tools that this test needs")
    })
}

/// One gate named `g`, with these steps.
pub fn gate_of(steps: &str) -> String {
    format!("[[gate]]\nname = 'g'\nsteps = [{steps}]\n")
}

impl Project {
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
            meeting: held::Meeting::new(),
            _temp: temp,
        }
    }

    pub fn new(config: &str) -> Project {
        let project = Project::empty();
        project.config(config);
        project
    }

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
            let inside = path.strip_prefix(&from).unwrap();
            match () {
                () if inside.starts_with("build") || inside.starts_with("dist") => Ok(()),
                () if meta.is_dir() => fs::create_dir_all(project.root.join(inside)),
                () => fs::copy(path, project.root.join(inside)).map(drop),
            }
        };

        gates_host::files::walk(&from, &mut copy).unwrap();
        project
    }

    pub fn config(&self, config: &str) -> &Project {
        self.write(".config/gates.toml", format!("version = 1\n{config}"))
    }

    pub fn env(mut self, name: &str, value: impl Into<OsString>) -> Project {
        self.env.push((name.to_owned(), value.into()));
        self
    }

    /// A copy of the helper that answers every call with `says`.
    pub fn fake_tool(&self, name: &str, says: &str) -> PathBuf {
        let path = self
            .outside
            .join(format!("{name}{}", std::env::consts::EXE_SUFFIX));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let _ = fs::remove_file(&path);

        // By another process: a file that this one has open for writing could not be started by a test beside it.
        finish(self.tool(helper()).arg("copy-self").arg(&path)).passes();
        fs::write(path.with_extension("says"), says).unwrap();
        path
    }

    /// From now on, the project runs a copy of the binary that lies beside it.
    pub fn use_copy_of_xtask(&mut self, name: &str) -> PathBuf {
        let copy = self
            .outside
            .join(format!("{name}{}", std::env::consts::EXE_SUFFIX));
        fs::create_dir_all(copy.parent().unwrap()).unwrap();

        // By another process, as in `fake_tool`.
        finish(
            self.tool(helper())
                .arg("copy")
                .args([xtask(), copy.clone()]),
        )
        .passes();

        // Windows gives a copy the time of its original.
        gates_host::files::set_modified(&copy, std::time::SystemTime::now()).unwrap();
        self.program = vec![copy.clone().into()];
        copy
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Project {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    /// As after `mv` or `cp -p` from an old file.
    pub fn write_with_old_time(&self, name: &str, content: impl AsRef<[u8]>) -> &Project {
        let long_ago = std::time::SystemTime::now() - std::time::Duration::from_secs(86_400);
        gates_host::files::set_modified(&self.write(name, content).path(name), long_ago).unwrap();
        self
    }

    pub fn remove(&self, name: &str) -> &Project {
        gates_host::files::remove(&self.path(name)).unwrap();
        self
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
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

    /// As `marks`, and forgets them.
    pub fn take_marks(&self) -> Vec<String> {
        let marks = self.marks();
        fs::write(self.outside.join("marks"), "").unwrap();
        marks
    }

    /// Waits for `helper hold NAME`, or for what `helper leave HOW NAME` left.
    pub fn held(&self, name: &str) -> Held {
        self.meeting.wait_for(name)
    }

    /// All that have arrived so far and were not waited for.
    pub fn all_held(&self) -> Vec<Held> {
        self.meeting.take_all()
    }

    /// Any program, in the project's folder and environment.
    pub fn tool(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars_os().filter(|(name, _)| {
            FOREIGN_PREFIXES
                .iter()
                .any(|prefix| name.to_string_lossy().starts_with(prefix))
        }) {
            command.env_remove(name);
        }

        let path = std::env::var_os("PATH").unwrap_or_default();
        let path = std::iter::once(helper().parent().unwrap().to_owned())
            .chain(std::env::split_paths(&path));
        command.current_dir(if self.root.exists() {
            &self.root
        } else {
            &self.outside
        });
        command
            .env("PATH", std::env::join_paths(path).unwrap())
            .env("GATES_HOME", &self.home);
        command.env("GATES_GPU_LEASES", self.outside.join("leases"));
        command
            .env("TEST_MARKS", self.outside.join("marks"))
            .env("TEST_PORT", self.meeting.port.to_string())
            .env("TEST_XTASK", xtask());
        command
            .env("GIT_CONFIG_GLOBAL", self.outside.join("user/.gitconfig"))
            .env("GIT_CONFIG_NOSYSTEM", "1");
        command
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .env("AWS_CONFIG_FILE", self.outside.join("user/aws-config"))
            .env(
                "AWS_SHARED_CREDENTIALS_FILE",
                self.outside.join("user/credentials"),
            );
        command.envs(self.env.iter().map(|(name, value)| (name, value)));
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    /// The binary, with arguments split as a shell would.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.tool(&self.program[0]);
        command
            .args(&self.program[1..])
            .args(shlex::split(arguments).unwrap());
        command
    }

    pub fn start(&self, arguments: &str) -> Running {
        Running::start(&mut self.command(arguments))
    }

    pub fn run(&self, arguments: &str) -> Outcome {
        self.start(arguments).finish()
    }

    /// Runs the default gates, requires a pass, and returns what the steps printed.
    #[track_caller]
    pub fn output(&self) -> String {
        self.run("gate --format json").passes().step_output()
    }

    pub fn journals(&self) -> Vec<PathBuf> {
        fs::read_dir(self.home.join("journal"))
            .into_iter()
            .flatten()
            .map(|entry| entry.unwrap().path())
            .collect()
    }

    /// Waits for any guardian to finish. A journal is locked for as long as somebody works on it.
    pub fn wait_for_guardians(&self) {
        wait_until("the journal is gone", || {
            self.journals()
                .iter()
                .all(|path| path.extension().is_some_and(|ending| ending != "jsonl"))
        });
    }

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

/// Runs a command to its end.
pub fn finish(command: &mut Command) -> Outcome {
    Running::start(command).finish()
}

/// For state that sends no event of its own.
pub use outcome::wait_until;

/// A small seeded generator (SplitMix64), for tests whose input is a sequence of moves.
pub struct Dice(pub u64);

impl Dice {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) % bound as u64) as usize
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}

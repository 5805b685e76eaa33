//! Real sshd, Slurm and sccache-dist, which `.ci/lab` starts and describes.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use super::{Project, finish, path_with, repository, wait_until};

pub struct Lab {
    child: Child,
    answers: BufReader<ChildStdout>,
    folder: tempfile::TempDir,
}

impl Lab {
    /// Returns the project too, which now has the clients on its PATH. No machine sees its files.
    pub fn start(project: Project, services: &str) -> (Project, Lab) {
        let folder = tempfile::tempdir().unwrap();
        let mut child = Command::new(repository().join(".ci/lab"))
            .args([folder.path(), &project.outside])
            .args(services.split(' '))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();

        let mut lab = Lab {
            answers: BufReader::new(child.stdout.take().unwrap()),
            child,
            folder,
        };
        lab.wait_for_answer();

        let path = path_with(&[lab.path("bin"), lab.path("local/bin")]);

        // Under a local srun, jobs inherit these.
        let project = project
            .env("PATH", path)
            .env("GATES_GPU_LEASES", lab.path("local/leases"));
        (project, lab)
    }

    fn wait_for_answer(&mut self) {
        let mut answer = String::new();
        self.answers.read_line(&mut answer).unwrap();
        assert_eq!(answer, "ok\n", "the lab has failed");
    }

    pub fn order(&mut self, order: &str) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{order}").unwrap();
        self.wait_for_answer();
    }

    /// All machines share this folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Empty while the file is missing.
    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// Puts a program on the PATH of every machine.
    pub fn install(&self, program: &Path) {
        for disk in self.path("disks").read_dir().unwrap() {
            let link = disk
                .unwrap()
                .path()
                .join("bin")
                .join(program.file_name().unwrap());
            std::os::unix::fs::symlink(program, link).unwrap();
        }
    }

    /// Runs one of Slurm's clients, and returns what it prints.
    pub fn slurm(&self, line: &str) -> String {
        let mut words = line.split(' ');
        let mut client = Command::new(self.path("bin").join(words.next().unwrap()));
        finish(client.args(words).stdout(Stdio::piped()))
            .passes()
            .stdout
    }

    /// The command line and the variables of each process that a login, a job or the project has started.
    pub fn processes(&self) -> Vec<(String, String)> {
        let mark = format!("GATES_GPU_LEASES={}", self.path("local/leases").display());
        let mut found = Vec::new();

        for process in std::fs::read_dir("/proc").unwrap().flatten() {
            let [line, variables] = ["cmdline", "environ"].map(|name| {
                let bytes = std::fs::read(process.path().join(name)).unwrap_or_default();
                String::from_utf8_lossy(&bytes).replace('\0', " ")
            });
            if variables.contains(&mark) {
                found.push((line, variables));
            }
        }
        found
    }

    /// Waits until no such process and no job is left.
    pub fn wait_until_idle(&self) {
        wait_until("no process is left", || self.processes().is_empty());
        if self.path("bin/squeue").exists() {
            wait_until("no job is left", || {
                self.slurm("squeue --noheader --states=pending,running")
                    .is_empty()
            });
        }
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        // This closes its input first.
        self.child.wait().unwrap();
    }
}

//! Asking make what it would do. Only make can expand a Makefile.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use gates_host::files;
use gates_host::process::{Command, Stdio};
use tempfile::TempDir;

use crate::commands::init::new_config::is_plain;
use crate::commands::init::scan::{SOURCE_ENDINGS, Scan};

const TIMEOUT: Duration = Duration::from_secs(60);
/// A larger file is data, whose content no dry run reads.
const LARGEST_COPIED: u64 = 1 << 20;
const NOT_A_LINK: [&str; 12] = [
    "-c",
    "-E",
    "-S",
    "-M",
    "-MM",
    "-dc",
    "-dlink",
    "-ptx",
    "-cubin",
    "-fatbin",
    "--compile",
    "--device-c",
];
const CHORES: [&str; 8] = [":", "cd", "echo", "make", "mkdir", "printf", "rm", "true"];

/// A copy of the project. Even a dry run writes included files, and runs each line that has `$(MAKE)` in it.
pub struct Sandbox<'a> {
    scan: &'a Scan<'a>,
    pub root: PathBuf,
    _folder: TempDir,
}

impl<'a> Sandbox<'a> {
    pub fn of(scan: &'a Scan) -> io::Result<Sandbox<'a>> {
        let folder = tempfile::tempdir()?;
        let root = files::canonical(folder.path())?.join("project");
        for name in scan.files.iter().chain(&scan.vendored_files) {
            let original = scan.root.join(name);
            let copy = files::normalize(&root.join(name));
            if !original.is_file() || !copy.starts_with(&root) {
                continue;
            }

            files::create_parent(&copy)?;
            if original.metadata()?.len() > LARGEST_COPIED {
                std::fs::write(&copy, "")?;
            } else {
                std::fs::copy(&original, &copy)?;
            }
        }

        Ok(Sandbox {
            scan,
            root,
            _folder: folder,
        })
    }

    /// The error is a reason for the user.
    pub fn dry_run(&self, arguments: &[&str]) -> Result<DryRun, String> {
        let make = Command::find("make", &self.root, self.scan.env)
            .map_err(|_| "make is not on PATH".to_owned())?;
        let make = make
            .args(["--dry-run", "--always-make", "--print-directory"])
            .args(arguments)
            .env("LC_ALL", "C");
        let capture = Stdio::Capture {
            input: Vec::new(),
            limit: 64 << 20,
        };
        let output = make.run(&self.scan.owner.with_timeout(TIMEOUT), capture);
        let output = output.map_err(|error| format!("`make --dry-run` failed: {error}"))?;
        if !output.exit.success() {
            let said = String::from_utf8_lossy(&output.stderr);
            return Err(format!(
                "`make --dry-run` failed: {}",
                said.lines().last().unwrap_or_default()
            ));
        }

        Ok(DryRun::parse(
            &String::from_utf8_lossy(&output.stdout),
            &self.root,
        ))
    }
}

#[derive(Default)]
pub struct DryRun {
    /// The words of each.
    pub commands: Vec<Vec<String>>,
    /// The programs, libraries and files of device code that it makes, from the root.
    pub products: Vec<String>,
}

impl DryRun {
    fn parse(output: &str, root: &Path) -> DryRun {
        let mut run = DryRun::default();
        let mut folders = vec![root.to_owned()];
        for line in output.replace("\\\n", " ").lines() {
            if let Some((_, folder)) = line.split_once(": Entering directory ") {
                folders.push(PathBuf::from(folder.trim_matches(['\'', '`'])));
            } else if line.contains(": Leaving directory ") {
                folders.pop();
            } else if let Some(folder) = folders.last()
                && !line.starts_with("make:")
                && !line.starts_with("make[")
            {
                run.add_line(line, folder.clone(), root);
            }
        }

        run.products.sort();
        run.products.dedup();
        run
    }

    fn add_line(&mut self, line: &str, mut folder: PathBuf, root: &Path) {
        let words = shlex::split(&line.replace("; ", " ; ")).unwrap_or_default();
        for command in words
            .split(|word| word == "&&" || word == ";")
            .filter(|command| !command.is_empty())
        {
            if let [program, into] = command
                && program == "cd"
            {
                folder.push(into);
            }

            if let Some(output) = linked_by(command)
                && let Ok(inside) = files::normalize(&folder.join(output)).strip_prefix(root)
                && is_plain(&files::slashed(inside))
            {
                self.products.push(files::slashed(inside));
            }

            self.commands.push(command.to_vec());
        }
    }

    pub fn words(&self) -> impl Iterator<Item = &str> {
        self.commands.iter().flatten().map(String::as_str)
    }

    fn work(&self) -> impl Iterator<Item = &Vec<String>> {
        self.commands
            .iter()
            .filter(|command| !CHORES.contains(&command[0].as_str()))
    }

    pub fn compiles(&self) -> bool {
        let is_build_tool = |program: &str| ["cargo", "cmake", "meson", "ninja"].contains(&program);
        self.work()
            .any(|command| is_compile(command) || is_build_tool(&command[0]))
    }

    /// Whether it does anything besides compiling, linking and chores.
    pub fn runs_something(&self) -> bool {
        self.work()
            .any(|command| !is_compile(command) && linked_by(command).is_none())
    }

    /// The links that name a run path outside the package. The linker ignores LD_RUN_PATH then.
    pub fn links_with_fixed_run_path(&self) -> impl Iterator<Item = &Vec<String>> {
        let has = |command: &[String], part: &str| command.iter().any(|word| word.contains(part));
        self.commands
            .iter()
            .filter(move |command| has(command, "-rpath") && !has(command, "ORIGIN"))
    }

    /// make does not enter a folder in a dry run unless it is called as `$(MAKE)`.
    pub fn calls_make_by_name(&self, makefile: &str) -> bool {
        self.commands.iter().any(|command| command[0] == "make") && !makefile.contains("MAKE")
    }
}

fn is_source(word: &str) -> bool {
    SOURCE_ENDINGS.iter().any(|ending| word.ends_with(ending))
}

fn is_compile(command: &[String]) -> bool {
    command.iter().any(|word| is_source(word))
        && command
            .iter()
            .any(|word| ["-c", "-dc", "-o"].contains(&word.as_str()))
}

fn linked_by(command: &[String]) -> Option<&String> {
    if command[0] == "ar" || command[0].ends_with("-ar") {
        return command.iter().find(|word| word.ends_with(".a"));
    }
    let is_input =
        |word: &String| is_source(word) || word.ends_with(".o") || word.ends_with(".obj");

    let output = command.iter().skip_while(|word| *word != "-o").nth(1);

    // A program loads such a file when it runs.
    if output.is_some_and(|name| name.ends_with(".ptx") || name.ends_with(".fatbin")) {
        return output;
    }

    if !command.iter().any(is_input)
        || command
            .iter()
            .any(|word| NOT_A_LINK.contains(&word.as_str()))
    {
        return None;
    }

    output.filter(|output| !is_input(output))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_are_products_and_objects_and_downloads_are_not() {
        let output = "nvcc -dc k.cu -o k.cubin\ncurl -o data url\nnvcc -ptx k.cu -o k.ptx\nar rcs libk.a k.o\nld -r a.o -o b.o\n\
                      make[1]: Entering directory '/p/tools'\ncc t.c -o ../bin/tool\nmake[1]: Leaving directory '/p/tools'\n\
                      nvcc k.o \\\n -o \"my app\"\ncc t.c -o /tmp/probe\ncd a && cc t.c -o one; true\n";
        assert_eq!(
            DryRun::parse(output, Path::new("/p")).products,
            ["a/one", "bin/tool", "k.ptx", "libk.a", "my app"]
        );
    }

    #[test]
    fn help_and_a_folder_are_no_work() {
        let run = DryRun::parse(
            "echo cc -c a.c\nmkdir -p build\nmake: Nothing to be done",
            Path::new("/p"),
        );
        assert!(!run.compiles() && !run.runs_something());
    }
}

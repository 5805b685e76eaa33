//! Reading the commands that `make --dry-run` prints.

use std::path::{Path, PathBuf};

use gates_host::files;

use crate::commands::init::literal::is_plain;
use crate::commands::init::scan::SOURCE_ENDINGS;

/// With one of these flags, a compiler makes neither a program nor a library.
const FLAGS_AGAINST_LINKING: [&str; 12] = [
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

/// Programs that neither build nor test anything themselves.
const CHORES: [&str; 8] = [":", "cd", "echo", "make", "mkdir", "printf", "rm", "true"];

/// Programs that compile without showing how in make's dry run.
const BUILD_TOOLS: [&str; 4] = ["cargo", "cmake", "meson", "ninja"];

/// What make would do for one goal.
#[derive(Default)]
pub(super) struct DryRun {
    pub(super) commands: Vec<SimpleCommand>,
    /// The programs, libraries and files of device code that it makes. They are sorted, and named
    /// from the root.
    pub(super) products: Vec<String>,
}

impl DryRun {
    /// Reads the output of a make that was started in `root`.
    pub(super) fn parse(output: &str, root: &Path) -> DryRun {
        let mut run = DryRun::default();
        let mut folders = vec![root.to_owned()];

        for line in output.replace("\\\n", " ").lines() {
            if let Some((_, folder)) = line.split_once(": Entering directory ") {
                folders.push(PathBuf::from(folder.trim_matches(['\'', '`'])));
            } else if line.contains(": Leaving directory ") {
                folders.pop();
            } else if let Some(folder) = folders.last()
                && !is_message_of_make(line)
            {
                run.add_line(line, folder.clone(), root);
            }
        }

        run.products.sort();
        run.products.dedup();
        run
    }

    /// Adds the commands of a line whose shell starts in `folder`.
    fn add_line(&mut self, line: &str, mut folder: PathBuf, root: &Path) {
        // A line with an open quote is no command, but something that the Makefile printed.
        let Some(words) = shlex::split(&line.replace("; ", " ; ")) else {
            return;
        };

        for words in words.split(|word| word == "&&" || word == ";") {
            let Some(command) = SimpleCommand::of(words) else {
                continue;
            };

            if command.program() == "cd"
                && let [destination] = command.arguments()
            {
                folder.push(destination);
            }
            if let Some(product) = command.product() {
                self.add_product(&folder.join(product), root);
            }

            self.commands.push(command);
        }
    }

    /// Leaves out a file that lies outside the project, or that a config could not name.
    fn add_product(&mut self, path: &Path, root: &Path) {
        if let Ok(inside) = files::normalize(path).strip_prefix(root) {
            let name = files::slashed(inside);
            if is_plain(&name) {
                self.products.push(name);
            }
        }
    }

    /// All words of all commands.
    pub(super) fn words(&self) -> impl Iterator<Item = &str> {
        self.commands.iter().flat_map(SimpleCommand::words)
    }

    pub(super) fn compiles(&self) -> bool {
        self.without_chores()
            .any(|command| command.is_compile() || BUILD_TOOLS.contains(&command.program()))
    }

    /// Whether it does anything besides compiling, linking and chores.
    pub(super) fn runs_something(&self) -> bool {
        self.without_chores()
            .any(|command| !command.is_compile() && command.product().is_none())
    }

    /// The first link that names a run path outside the package. The linker ignores LD_RUN_PATH
    /// for such a link.
    pub(super) fn link_with_fixed_run_path(&self) -> Option<&SimpleCommand> {
        self.commands
            .iter()
            .find(|command| command.mentions("-rpath") && !command.mentions("ORIGIN"))
    }

    /// Whether a command starts another make.
    pub(super) fn calls_make(&self) -> bool {
        self.commands
            .iter()
            .any(|command| command.program() == "make")
    }

    fn without_chores(&self) -> impl Iterator<Item = &SimpleCommand> {
        self.commands
            .iter()
            .filter(|command| !CHORES.contains(&command.program()))
    }
}

/// One simple command of a recipe.
#[derive(PartialEq)]
pub(super) struct SimpleCommand {
    /// Never empty.
    words: Vec<String>,
}

impl SimpleCommand {
    fn of(words: &[String]) -> Option<SimpleCommand> {
        if words.is_empty() {
            return None;
        }

        let words = words.to_vec();
        Some(SimpleCommand { words })
    }

    pub(super) fn program(&self) -> &str {
        &self.words[0]
    }

    pub(super) fn arguments(&self) -> &[String] {
        &self.words[1..]
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        self.words.iter().map(String::as_str)
    }

    fn has_any(&self, flags: &[&str]) -> bool {
        self.words().any(|word| flags.contains(&word))
    }

    fn mentions(&self, part: &str) -> bool {
        self.words().any(|word| word.contains(part))
    }

    fn is_compile(&self) -> bool {
        self.words().any(is_source) && self.has_any(&["-c", "-dc", "-o"])
    }

    /// The program, library or file of device code that the command makes, as it names it.
    fn product(&self) -> Option<&str> {
        if self.program() == "ar" || self.program().ends_with("-ar") {
            return self.words().find(|word| word.ends_with(".a"));
        }

        let output = self.words().skip_while(|word| *word != "-o").nth(1)?;

        // A program loads such a file when it runs, so the package needs it.
        if output.ends_with(".ptx") || output.ends_with(".fatbin") {
            return Some(output);
        }

        let is_link = self.words().any(is_link_input) && !self.has_any(&FLAGS_AGAINST_LINKING);
        if is_link && !is_link_input(output) {
            Some(output)
        } else {
            None
        }
    }
}

fn is_message_of_make(line: &str) -> bool {
    line.starts_with("make:") || line.starts_with("make[")
}

fn is_source(word: &str) -> bool {
    SOURCE_ENDINGS.iter().any(|ending| word.ends_with(ending))
}

fn is_link_input(word: &str) -> bool {
    is_source(word) || word.ends_with(".o") || word.ends_with(".obj")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_are_products_and_objects_and_downloads_are_not() {
        let output = "nvcc -dc k.cu -o k.cubin\n\
                      curl -o data url\n\
                      nvcc -ptx k.cu -o k.ptx\n\
                      ar rcs libk.a k.o\n\
                      ld -r a.o -o b.o\n\
                      make[1]: Entering directory '/p/tools'\n\
                      cc t.c -o ../bin/tool\n\
                      make[1]: Leaving directory '/p/tools'\n\
                      nvcc k.o \\\n -o \"my app\"\n\
                      cc t.c -o /tmp/probe\n\
                      cd a && cc t.c -o one; true\n";

        assert_eq!(
            DryRun::parse(output, Path::new("/p")).products,
            ["a/one", "bin/tool", "k.ptx", "libk.a", "my app"]
        );
    }

    #[test]
    fn help_and_a_folder_are_no_work() {
        let output = "echo cc -c a.c\nmkdir -p build\nmake: Nothing to be done";
        let run = DryRun::parse(output, Path::new("/p"));

        assert!(!run.compiles());
        assert!(!run.runs_something());
    }
}

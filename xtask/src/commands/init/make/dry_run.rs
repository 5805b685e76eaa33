//! Asking make which programs and libraries it would link. Only make can expand a Makefile.

use std::path::{Path, PathBuf};
use std::time::Duration;

use gates::host::files;
use gates::host::process::{Command, Stdio};

use crate::commands::init::new_config::is_plain;
use crate::commands::init::scan::Scan;

const TIMEOUT: Duration = Duration::from_secs(60);
/// Enough to have every link shown, and within Windows' limit on a command line.
const MOST_SOURCES: usize = 400;
const NOT_A_LINK: [&str; 12] =
    ["-c", "-E", "-S", "-M", "-MM", "-dc", "-dlink", "-ptx", "-cubin", "-fatbin", "--compile", "--device-c"];

pub struct DryRun {
    pub text: String,
    /// From the root.
    pub products: Vec<String>,
}

impl DryRun {
    /// The error says why there is none.
    pub fn of(scan: &Scan) -> Result<DryRun, String> {
        // `--always-make` would really write included files anew, such as a config.mk that the user has edited.
        let sources = scan.ending_in(&[".c", ".cc", ".cpp", ".cxx", ".cu"]);
        let as_if_new = sources.iter().take(MOST_SOURCES).map(|name| format!("--what-if={name}"));
        let make = Command::find("make", scan.root, scan.env).map_err(|_| "make is not on PATH".to_owned())?;
        let make = make.args(["--dry-run", "--print-directory"]).args(as_if_new).env("LC_ALL", "C");
        let output = make.run(&scan.owner.with_timeout(TIMEOUT), Stdio::Capture { input: Vec::new(), limit: 64 << 20 });
        let output = output.map_err(|error| format!("`make --dry-run` failed: {error}"))?;
        if !output.exit.success() {
            let said = String::from_utf8_lossy(&output.stderr);
            return Err(format!("`make --dry-run` failed: {}", said.lines().last().unwrap_or_default()));
        }
        let text = String::from_utf8_lossy(&output.stdout).into_owned();
        Ok(DryRun { products: products_in(&text, scan.root), text })
    }
}

fn products_in(commands: &str, root: &Path) -> Vec<String> {
    let mut folders = vec![root.to_owned()];
    let mut made = Vec::new();
    for line in commands.replace("\\\n", " ").lines() {
        if let Some((_, folder)) = line.split_once(": Entering directory ") {
            folders.push(PathBuf::from(folder.trim_matches(['\'', '`'])));
        } else if line.contains(": Leaving directory ") {
            folders.pop();
        } else if let (Some(folder), Some(output)) = (folders.last(), linked_by(line)) {
            made.extend(files::normalize(&folder.join(output)).strip_prefix(root).map(files::slashed));
        }
    }
    let is_test =
        |name: &str| name.to_lowercase().split(['/', '_', '-', '.']).any(|word| ["test", "tests"].contains(&word));
    made.retain(|name| is_plain(name));
    if !made.iter().all(|name| is_test(name)) {
        made.retain(|name| !is_test(name));
    }
    // A static library that is built beside a program is most likely a part of it.
    if !made.iter().all(|name| name.ends_with(".a")) {
        made.retain(|name| !name.ends_with(".a"));
    }
    made.sort();
    made.dedup();
    made
}

fn linked_by(command: &str) -> Option<String> {
    let words = shlex::split(command)?;
    if words.first().is_some_and(|program| program == "ar" || program.ends_with("-ar")) {
        return words.into_iter().find(|word| word.ends_with(".a"));
    }
    let is_input =
        |word: &String| [".o", ".obj", ".c", ".cc", ".cpp", ".cxx", ".cu"].iter().any(|end| word.ends_with(end));
    if !words.iter().any(is_input) || words.iter().any(|word| NOT_A_LINK.contains(&word.as_str())) {
        return None;
    }
    let output = words.into_iter().skip_while(|word| word != "-o").nth(1)?;
    Some(output.trim_end_matches(';').to_owned()).filter(|output| !is_input(output))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_are_products_and_objects_tests_and_downloads_are_not() {
        let commands = "nvcc -dc k.cu -o k.cubin\ncurl -o data url\nar rcs libk.a k.o\nld -r a.o -o b.o\n\
                        make[1]: Entering directory '/p/tools'\ncc t.c -o ../bin/tool\ncc t.c -o unit_test\n\
                        make[1]: Leaving directory '/p/tools'\nnvcc k.o \\\n -o \"my app\"\ncc t.c -o /tmp/probe\n";
        assert_eq!(products_in(commands, Path::new("/p")), ["bin/tool", "my app"]);
        assert_eq!(products_in("ar rcs libk.a k.o", Path::new("/p")), ["libk.a"]);
    }
}

//! A compiler's command line: its response files, its outputs, and the files that it names.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use gates_host::compilers::NVCC;
use gates_host::env::Env;
use gates_host::{Os, text};

use super::Bypass;

/// Response files may name each other in a circle.
const DEEPEST_RESPONSE_FILE: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Dialect {
    Gcc,
    Nvcc,
    Msvc,
}

impl Dialect {
    fn of(compiler: &Path, words: &[String]) -> Dialect {
        let name = compiler.file_stem().unwrap_or(compiler.as_os_str());
        let name = name.to_string_lossy().to_lowercase();

        if name.contains(NVCC) {
            Dialect::Nvcc
        } else if name.split('-').any(|part| part == "cl")
            || words.iter().any(|word| word == "--driver-mode=cl")
        {
            Dialect::Msvc
        } else {
            Dialect::Gcc
        }
    }

    /// The flags that stop before the link.
    fn phases(self) -> &'static str {
        match self {
            Dialect::Gcc => "-c -S --compile --assemble --precompile",
            Dialect::Msvc => "-c /c",
            Dialect::Nvcc => {
                "-c --compile -dc --device-c -dw --device-w -ptx --ptx -cubin --cubin -fatbin \
                 --fatbin -optix-ir --optix-ir"
            }
        }
    }

    /// The variables whose words come before the command line's, and after them.
    fn flag_variables(self) -> &'static [&'static str] {
        match self {
            Dialect::Gcc => &[],
            Dialect::Nvcc => &["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"],
            Dialect::Msvc => &["CL", "_CL_"],
        }
    }

    /// Whether the next word is for another tool, and so is neither a phase nor an output.
    fn hands_on(self, word: &str) -> bool {
        let flags = match self {
            Dialect::Gcc => "-Xclang -mllvm -Xassembler -Xlinker",
            Dialect::Msvc => "-Xclang -mllvm",
            Dialect::Nvcc => {
                "-Xcompiler --compiler-options -Xptxas --ptxas-options -Xlinker --linker-options"
            }
        };
        is_any(word, flags)
    }

    /// How many words, from this one on, only say where the results go.
    fn output_words(self, word: &str) -> usize {
        if self == Dialect::Msvc {
            let flag = word.strip_prefix(['/', '-']).unwrap_or("");
            return match flag {
                "Fo:" | "Fd:" | "o" | "sourceDependencies" => 2,
                _ => starts_with_any(flag, "Fo Fd showIncludes").into(),
            };
        }

        let with_value = "-o -MF -MT -MQ --output --output-file --dependency-output \
                          --dependency-target-name --serialize-diagnostics";
        let alone = "-MD -MMD -MP --generate-dependencies-with-compile \
                     --generate-nonsystem-dependencies-with-compile";
        let joined = "-MF -MT -MQ -Wp,-MD, -Wp,-MMD, -o= --output= --output-file= \
                      --dependency-output=";

        if is_any(word, with_value) {
            return 2;
        }
        let is_joined_object = self == Dialect::Gcc && word.starts_with("-o");
        (is_any(word, alone) || starts_with_any(word, joined) || is_joined_object).into()
    }
}

/// `list` has blanks between its entries.
pub(super) fn is_any(word: &str, list: &str) -> bool {
    list.split(' ').any(|entry| word == entry)
}

/// `list` has blanks between its entries.
pub(super) fn starts_with_any(word: &str, list: &str) -> bool {
    list.split(' ').any(|entry| word.starts_with(entry))
}

pub(super) struct Arguments {
    pub dialect: Dialect,
    /// Whether a flag stops the compiler before the link.
    pub compiles: bool,
    /// With the words of response files and of the compiler's variables, and without `outputs`.
    pub words: Vec<String>,
    /// The flags that say where the results go, and their values.
    pub outputs: Vec<String>,
    /// The command line without its phase and its outputs. A response file that holds neither
    /// stays one, since the line may be too long without it.
    pub for_preprocessor: Vec<String>,
}

impl Arguments {
    pub fn parse(compiler: &Path, given: &[OsString], env: &Env) -> Result<Arguments, Bypass> {
        let given: Option<Vec<String>> = given
            .iter()
            .map(|word| word.to_str().map(str::to_owned))
            .collect();
        let given = given.ok_or(Bypass::Unreadable)?;

        let mut arguments = Arguments {
            dialect: Dialect::of(compiler, &given),
            compiles: false,
            words: Vec::new(),
            outputs: Vec::new(),
            for_preprocessor: Vec::new(),
        };
        arguments.for_preprocessor = arguments.add(&given, 0)?;

        // The preprocessor reads these variables by itself.
        for name in arguments.dialect.flag_variables() {
            if let Some(flags) = env.text(name) {
                arguments.add(&split(flags, arguments.has_escapes()), 0)?;
            }
        }
        Ok(arguments)
    }

    /// Returns what the preprocessor gets in place of `given`.
    fn add(&mut self, given: &[String], depth: usize) -> Result<Vec<String>, Bypass> {
        let mut kept = Vec::new();
        let mut rest = given;

        while let [word, ..] = rest {
            let output_words = self.dialect.output_words(word).min(rest.len());
            let mut taken = output_words.max(1);

            if output_words > 0 {
                self.outputs.extend_from_slice(&rest[..taken]);
            } else if let [_, value, ..] = rest
                && self.dialect.hands_on(word)
                && value.starts_with('-')
            {
                taken = 2;
                self.words.extend_from_slice(&rest[..taken]);
                kept.extend_from_slice(&rest[..taken]);
            } else if let Some((names, length)) = self.response_files(rest) {
                taken = length;
                let inside = self.read_response_files(&names, depth)?;
                let kept_inside = self.add(&inside, depth + 1)?;

                if kept_inside == inside {
                    kept.extend_from_slice(&rest[..taken]);
                } else {
                    kept.extend(kept_inside);
                }
            } else {
                self.words.push(word.clone());
                if is_any(word, self.dialect.phases()) {
                    self.compiles = true;
                } else {
                    kept.push(word.clone());
                }
                if is_any(word, "-dc --device-c") {
                    kept.push("-rdc=true".to_owned());
                }
            }
            rest = &rest[taken..];
        }
        Ok(kept)
    }

    /// The response files that `words` starts with, and the number of words that name them.
    fn response_files<'w>(&self, words: &'w [String]) -> Option<(Vec<&'w str>, usize)> {
        let word = words.first()?;
        if let Some(name) = word.strip_prefix('@') {
            return Path::new(name).is_file().then(|| (vec![name], 1));
        }

        let flag = word.split('=').next()?;
        if self.dialect != Dialect::Nvcc || !is_any(flag, "--options-file -optf") {
            return None;
        }
        match word.split_once('=') {
            Some((_, names)) => Some((names.split(',').collect(), 1)),
            None => Some((words.get(1)?.split(',').collect(), 2)),
        }
    }

    fn read_response_files(&self, names: &[&str], depth: usize) -> Result<Vec<String>, Bypass> {
        if depth == DEEPEST_RESPONSE_FILE {
            return Err(Bypass::Unreadable);
        }

        let mut words = Vec::new();
        for name in names {
            words.extend(split(&text::read(Path::new(name))?, self.has_escapes()));
        }
        Ok(words)
    }

    /// Whether a backslash in a response file escapes any character, and not just a quote.
    fn has_escapes(&self) -> bool {
        match self.dialect {
            Dialect::Gcc => true,
            Dialect::Nvcc => Os::HERE == Os::Linux,
            Dialect::Msvc => false,
        }
    }

    /// Each word, and each part of one that hands flags on to another tool, such as `-Wa,-I,x` or
    /// `-Xcompiler=-a,-b`. A macro's value is neither a flag nor a file.
    pub fn parts(&self) -> impl Iterator<Item = &str> {
        let words = self.words.iter().filter(|word| !word.starts_with("-D"));
        words.flat_map(|word| parts_of(word))
    }

    /// The outputs count only where the object holds their names.
    pub fn keyed_words(&self) -> impl Iterator<Item = &String> {
        let naming_flags = "--coverage -coverage -fprofile -ftest-coverage -gsplit-dwarf";
        let holds_names = self.parts().any(|part| starts_with_any(part, naming_flags));

        let outputs: &[String] = if holds_names { &self.outputs } else { &[] };
        self.words.iter().chain(outputs)
    }

    /// Whether the object holds the name of the current folder.
    pub fn records_folder(&self) -> bool {
        let flags = "-g -G --debug --device-debug -lineinfo --generate-line-info --coverage \
                     -coverage -fprofile -ftest-coverage -Z /Z -FC /FC";
        self.parts().any(|part| starts_with_any(part, flags))
    }

    /// Whatever a flag is for, a file that it names may be read: an ignore list, a profile, specs.
    pub fn named_files(&self) -> Vec<PathBuf> {
        let mut found = Vec::new();
        for part in self.parts() {
            let name = part.strip_prefix('@').unwrap_or(part);
            if !Path::new(name).is_file() {
                continue;
            }

            // clang takes a precompiled header in place of the header beside it.
            let candidates = ["", ".pch", ".gch"].map(|ending| format!("{name}{ending}").into());
            found.extend(
                candidates
                    .into_iter()
                    .filter(|path: &PathBuf| path.is_file()),
            );
        }
        found
    }
}

/// The word, its entries between commas and blanks, and in each of those all that follows a `=`.
fn parts_of(word: &str) -> Vec<&str> {
    let mut entries = vec![word];
    if word.contains([',', ' ']) {
        entries.extend(word.split([',', ' ']));
    }

    let mut parts = Vec::new();
    for entry in entries {
        parts.push(entry);
        parts.extend(entry.match_indices('=').map(|(at, _)| &entry[at + 1..]));
    }
    parts
}

/// The words of a response file.
fn split(text: &str, has_escapes: bool) -> Vec<String> {
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    let mut quote = None;

    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        if quote.is_none() && character.is_whitespace() {
            words.extend(word.take());
            continue;
        }

        let word = word.get_or_insert_default();
        let is_quote = character == '"' || (has_escapes && character == '\'');
        if character == '\\' && (has_escapes || characters.peek() == Some(&'"')) {
            word.extend(characters.next());
        } else if quote == Some(character) {
            quote = None;
        } else if quote.is_none() && is_quote {
            quote = Some(character);
        } else {
            word.push(character);
        }
    }

    words.extend(word);
    words
}

#[cfg(test)]
pub(super) fn of_line(line: &str) -> (PathBuf, Arguments) {
    let mut words = line.split(' ').map(OsString::from);
    let compiler = PathBuf::from(words.next().unwrap());
    let given: Vec<OsString> = words.collect();

    let arguments = Arguments::parse(&compiler, &given, &Env::default()).unwrap();
    (compiler, arguments)
}

#[cfg(test)]
mod tests {
    use gates_host::files;

    use super::*;

    #[test]
    fn the_preprocessor_gets_neither_the_phase_nor_an_output() {
        for (line, expected) in [
            ("gcc -MD -MT a.o -MFa.d -O2 -oa.o -c a.c", "-O2 a.c"),
            ("gcc -Wp,-MMD,a.d -S a.c -o", "a.c"),
            ("nvcc -dc k.cu -odir x -o k.o", "-rdc=true k.cu -odir x"),
            ("nvcc -Xcompiler -MD -DA -c k.cu", "-Xcompiler -MD -DA k.cu"),
            ("clang-cl-16 /showIncludes /Foa.obj -c -- a.c", "-- a.c"),
        ] {
            let (_, arguments) = of_line(line);
            assert!(arguments.compiles, "{line}");
            assert_eq!(arguments.for_preprocessor.join(" "), expected);
        }
        assert!(!of_line("gcc a.o -o a").1.compiles);
        assert!(!of_line("gcc -Xlinker -S a.o").1.compiles);
    }

    #[test]
    fn a_response_file_is_read_and_stays_one_unless_it_holds_an_output() {
        let folder = tempfile::tempdir().unwrap();
        let name = files::slashed(&folder.path().join("flags"));

        std::fs::write(&name, "-DA=1").unwrap();
        let (_, arguments) = of_line(&format!("nvcc --options-file {name} -c k.cu"));
        assert_eq!(arguments.words, ["-DA=1", "-c", "k.cu"]);
        assert_eq!(arguments.for_preprocessor[..2], ["--options-file", &name]);

        std::fs::write(&name, "-c a.c -o a.o").unwrap();
        assert_eq!(of_line(&format!("gcc @{name}")).1.for_preprocessor, ["a.c"]);

        std::fs::write(&name, format!("@{name}")).unwrap();
        let circle = [format!("@{name}").into()];
        assert!(Arguments::parse(Path::new("gcc"), &circle, &Env::default()).is_err());
    }

    #[test]
    fn quotes_and_backslashes_follow_the_compiler() {
        let text = r#"a\ b 'c d' "" -D\"e\""#;
        assert_eq!(split(text, true), ["a b", "c d", "", "-D\"e\""]);
        assert_eq!(split(r#"/I"C:\a b" it's"#, false), [r"/IC:\a b", "it's"]);
    }
}

//! Running the preprocessor as a compile would, once for each of its passes.

use std::ffi::OsString;
use std::path::Path;

use gates_host::env::Env;
use gates_host::{Os, files, process};

use super::Bypass;
use super::arguments::{Arguments, Dialect, is_any, starts_with_any};

/// Keeps the macros in the text. They stand for the compiler's version and for what
/// `-march=native` means here, and are most of a precompiled header.
const KEEP_MACROS: &str = "-dD";

/// The text of each pass, always in the same order.
pub(super) fn preprocess(
    compiler: &Path,
    arguments: &Arguments,
    env: &Env,
) -> Result<Vec<Vec<u8>>, Bypass> {
    let preprocessor = Preprocessor {
        compiler,
        arguments,
        env,
    };

    match arguments.dialect {
        Dialect::Gcc => Ok(vec![preprocessor.run(gcc_flags(arguments))?]),
        Dialect::Msvc => Ok(vec![preprocessor.run(vec!["-E".into()])?]),
        Dialect::Nvcc => preprocessor.run_all_of_nvcc(),
    }
}

fn gcc_flags(arguments: &Arguments) -> Vec<OsString> {
    // With `-fpch-preprocess` gcc names the precompiled header that it would use.
    let mut flags = vec!["-E", "-w", KEEP_MACROS, "-fpch-preprocess"];
    if asks_for_device_code(&arguments.words) {
        flags.push("--cuda-compile-host-device");
    }
    flags.into_iter().map(OsString::from).collect()
}

/// clang compiles CUDA and HIP in several passes too, and by default shows only one.
fn asks_for_device_code(words: &[String]) -> bool {
    // A `-x` holds for the sources after it, in place of their endings.
    let mut language = "none";
    let mut words = words.iter();

    while let Some(word) = words.next() {
        if is_any(word, "-x --language") {
            language = words.next().map_or("none", String::as_str);
        } else if let Some(name) = word.strip_prefix("-x").or(word.strip_prefix("--language=")) {
            language = name;
        }

        let has_device_ending = word.ends_with(".cu") || word.ends_with(".hip");
        if is_any(language, "cuda hip")
            || (language == "none" && has_device_ending)
            || starts_with_any(word, "--cuda-gpu-arch --offload-arch")
        {
            return true;
        }
    }
    false
}

struct Preprocessor<'a> {
    compiler: &'a Path,
    arguments: &'a Arguments,
    env: &'a Env,
}

impl Preprocessor<'_> {
    /// `flags` come first, since a `--` may end the compile's own.
    fn run(&self, mut flags: Vec<OsString>) -> Result<Vec<u8>, Bypass> {
        flags.extend(self.arguments.for_preprocessor.iter().map(OsString::from));

        let output = process::output_of(self.compiler, &flags, self.env)?;
        if !output.exit.success() {
            return Err(Bypass::PreprocessorFailed);
        }
        Ok(output.stdout)
    }

    /// `nvcc -E` shows one architecture. To list the headers, nvcc preprocesses for the host and
    /// for each architecture, in whatever way those are given, and it can keep these texts.
    fn run_all_of_nvcc(&self) -> Result<Vec<Vec<u8>>, Bypass> {
        let folder = tempfile::tempdir()?;
        let mut flags: Vec<OsString> = ["-M", "--keep", "--keep-dir"].map(OsString::from).into();
        flags.push(folder.path().into());
        if Os::HERE == Os::Linux {
            flags.extend(["-Xcompiler", KEEP_MACROS].map(OsString::from));
        }
        self.run(flags)?;

        let mut entries = files::list(folder.path())?;
        entries.sort_by_key(|entry| entry.file_name());

        let mut texts = Vec::new();
        for path in entries.iter().map(|entry| entry.path()) {
            if path
                .extension()
                .is_some_and(|ending| ending == "ii" || ending == "i")
            {
                texts.push(std::fs::read(path)?);
            }
        }

        if texts.is_empty() {
            return Err(Bypass::Unreadable);
        }
        Ok(texts)
    }
}

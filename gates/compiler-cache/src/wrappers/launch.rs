//! What this program does as the launcher: it hands a compile to the cache with a digest of all
//! that the compile depends on, or runs the compiler alone.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use gates_host::env::Env;
use gates_host::files::{self, At};
use gates_host::process::{self, Exit};

use super::is_installed_launcher;
use super::unverified::Unverified;
use crate::compile::{Bypass, Compile, Inputs};
use crate::kind::CacheKind;
use crate::statistics;
use crate::variables::{CCACHE_PREFIX, OFF_BY_XTASK, RUN_FOLDER};

/// A launcher that has been started.
pub(super) struct Launch {
    kind: CacheKind,
    /// The real cache.
    cache: PathBuf,
    own_path: PathBuf,
    env: Env,
}

impl Launch {
    pub fn new(kind: CacheKind, cache: PathBuf, own_path: PathBuf, mut env: Env) -> Launch {
        if env.text(kind.off_switch()) == Some(OFF_BY_XTASK) {
            env.remove(kind.off_switch());
        }
        if env.get(CCACHE_PREFIX).is_some_and(is_installed_launcher) {
            env.remove(CCACHE_PREFIX);
        }

        let mut launch = Launch {
            kind,
            cache,
            own_path,
            env,
        };

        // A container has a cache of its own.
        if !launch.cache.is_file()
            && let Some(cache) = launch.find(kind.name().as_ref())
        {
            launch.cache = cache;
        }
        launch
    }

    /// `arguments` are those of the cache: a compiler and its arguments, or a command of its own.
    pub fn run(&self, arguments: &[OsString]) -> io::Result<Exit> {
        // A project may add the cache to the launcher that it is given.
        let repeats = arguments.iter().take_while(|word| is_a_cache(word)).count();
        let arguments = &arguments[repeats..];

        // ccache takes `name=value` before the compiler.
        let settings = arguments.iter().take_while(|word| is_setting(word)).count();
        let (settings, command) = arguments.split_at(settings);

        let Some(compiler) = command.first().and_then(|name| self.find(name)) else {
            return start(&self.cache, arguments, &self.env);
        };
        self.compile(settings, &compiler, &command[1..])
    }

    /// For a link to the launcher under a compiler's name, which is a container's wrapper.
    pub fn run_as(&self, name: &OsStr, arguments: &[OsString]) -> io::Result<Exit> {
        let Some(compiler) = self.find(name) else {
            return Err(io::Error::from(io::ErrorKind::NotFound)).at("start", Path::new(name));
        };

        if super::is_worth_caching(arguments) {
            self.compile(&[], &compiler, arguments)
        } else {
            start(&compiler, arguments, &self.env_without_ccache())
        }
    }

    fn compile(
        &self,
        settings: &[OsString],
        compiler: &Path,
        arguments: &[OsString],
    ) -> io::Result<Exit> {
        let bare_env = self.env_without_ccache();
        let is_off =
            self.kind == CacheKind::Ccache && self.env.get(self.kind.off_switch()).is_some();
        if is_off || !self.cache.is_file() {
            return start(compiler, arguments, &bare_env);
        }

        let command = [settings, &[compiler.into()], arguments].concat();
        match self.prepare(compiler, arguments, &bare_env) {
            Ok(Some(call)) => call.run(&self.cache, &command),
            // sccache has Rust's compiles to take. ccache would answer `-fsyntax-only` by its own
            // key, and count each link as a compile that it cannot cache.
            Ok(None) => match self.kind {
                CacheKind::Sccache => start(&self.cache, &command, &self.env),
                CacheKind::Ccache => start(compiler, arguments, &bare_env),
            },
            Err(reason) => {
                if let Some(folder) = self.env.get(RUN_FOLDER) {
                    // A lost count must not fail the compile.
                    let _ = statistics::note_bypass(Path::new(folder), reason);
                }
                start(compiler, arguments, &bare_env)
            }
        }
    }

    /// The compiler may itself be a link to ccache, which would answer by its own key.
    fn env_without_ccache(&self) -> Env {
        let mut env = self.env.clone();
        env.set(CacheKind::Ccache.off_switch(), "1");
        env.remove("CCACHE_STATSLOG");
        env
    }

    /// Gives `None` for a call that compiles nothing.
    fn prepare(
        &self,
        compiler: &Path,
        arguments: &[OsString],
        bare_env: &Env,
    ) -> Result<Option<CacheCall>, Bypass> {
        let Some(compile) = Compile::parse(compiler, arguments, bare_env)? else {
            return Ok(None);
        };

        let (inputs, mut env) = match self.kind {
            CacheKind::Ccache => {
                let inputs = compile.inputs(self.kind, self.env.text("CCACHE_BASEDIR"))?;
                let env = self.env_for_ccache(&inputs.digest)?;
                (inputs, env)
            }
            CacheKind::Sccache => {
                let inputs = compile.inputs(self.kind, None)?;
                let mut env = bare_env.clone();
                append(&mut env, "SCCACHE_C_CUSTOM_CACHE_BUSTER", &inputs.digest);
                (inputs, env)
            }
        };

        let unverified = Unverified::mark(self.folder_for_marks(), &inputs.digest)?;
        if unverified.was_marked {
            env.set(self.kind.recache_switch(), "1");
        }

        Ok(Some(CacheCall {
            env,
            inputs,
            unverified,
        }))
    }

    /// A container cannot write beside the launcher, and sccache takes any file in its folder for
    /// an entry.
    fn folder_for_marks(&self) -> &Path {
        match (self.kind, self.env.get("CCACHE_DIR")) {
            (CacheKind::Ccache, Some(folder)) => Path::new(folder),
            _ => self.own_path.parent().unwrap_or(&self.own_path),
        }
    }

    fn env_for_ccache(&self, digest: &str) -> io::Result<Env> {
        let mut env = self.env.clone();

        // ccache asks for these before it takes a precompiled header. The digest covers both.
        env.set("CCACHE_SLOPPINESS", "pch_defines,time_macros");
        // An empty value overrides a ccache.conf, whose `base_dir` would change `__FILE__`.
        if env.get("CCACHE_BASEDIR").is_none() {
            env.set("CCACHE_BASEDIR", "");
        }

        // A build that is started by hand has no folder that anybody would clear.
        let Some(folder) = self.env.get(RUN_FOLDER) else {
            append(&mut env, "CCACHE_NAMESPACE", digest);
            return Ok(env);
        };

        // Every ccache knows extra files, and only those from 4.4 on know a namespace.
        let file = Path::new(folder).join(digest);
        if !file.is_file() {
            files::write_atomic(&file, digest.as_bytes())?;
        }

        let mut extra_files = env.folders("CCACHE_EXTRAFILES");
        extra_files.push(file);
        let extra_files = std::env::join_paths(extra_files).map_err(io::Error::other)?;
        env.set("CCACHE_EXTRAFILES", extra_files);
        Ok(env)
    }

    /// The program of this name or path. A link to the launcher stands for the next of its name.
    fn find(&self, name: &OsStr) -> Option<PathBuf> {
        let dir = std::env::current_dir().ok()?;
        let first = self.env.which(name, &dir)?;
        if !self.is_launcher(&first) {
            return Some(first);
        }

        let file_name = first.file_name()?;
        let folders = self.env.folders("PATH");
        folders
            .iter()
            .filter_map(|folder| self.env.which(folder.join(file_name), &dir))
            .find(|program| !self.is_launcher(program))
    }

    fn is_launcher(&self, program: &Path) -> bool {
        files::canonical(program).is_ok_and(|real| real == self.own_path)
    }
}

/// A compile that is ready to go to the cache.
struct CacheCall {
    env: Env,
    inputs: Inputs,
    unverified: Unverified,
}

impl CacheCall {
    fn run(self, cache: &Path, command: &[OsString]) -> io::Result<Exit> {
        let exit = process::exit_of(cache, command, &self.env).at("start", cache)?;

        // A compile that fails stores nothing, and so replaces no wrong entry either.
        let is_verified = if exit.success() {
            self.inputs.are_unchanged()
        } else {
            !self.unverified.was_marked
        };

        if is_verified {
            self.unverified.clear()?;
        } else {
            self.unverified.keep()?;
        }
        Ok(exit)
    }
}

pub(super) fn is_a_cache(word: &OsStr) -> bool {
    let name = Path::new(word).file_stem().unwrap_or(word);
    CacheKind::ALL
        .iter()
        .any(|kind| name.eq_ignore_ascii_case(kind.name()))
}

fn is_setting(word: &OsStr) -> bool {
    let assignment = word.to_str().and_then(|word| word.split_once('='));
    assignment.is_some_and(|(name, _)| name.chars().all(|c| c.is_ascii_lowercase() || c == '_'))
}

fn append(env: &mut Env, name: &str, digest: &str) {
    let before = env.text(name).unwrap_or("");
    env.set(name, format!("{before}+{digest}"));
}

pub(super) fn start(program: &Path, arguments: &[OsString], env: &Env) -> io::Result<Exit> {
    process::become_program(program, arguments, env).at("start", program)
}

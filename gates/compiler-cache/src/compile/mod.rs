//! One call of a compiler, and a digest of all that it depends on.
//!
//! A cache keys a compile by one preprocessed text. That lacks comments and columns, all but one of
//! nvcc's passes, and files that the compiler opens later. What it lacks differs between versions,
//! so the digest relies on none of the cache's own work: it holds the text of every pass, the bytes
//! of every file that a pass entered or a flag names, the flags, and the compiler's variables.
//! Where even that is not all, the answer is a [`Bypass`].

mod arguments;
mod bypass;
mod flags;
mod passes;
mod preprocessed;
mod unused_macros;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use gates_host::cancel::CancelToken;
use gates_host::env::Env;
use gates_host::stamp::Stamp;
use gates_host::{compilers, files, hash};
use memchr::memmem;

use self::arguments::Arguments;
pub(crate) use self::bypass::Bypass;
use self::unused_macros::UnusedMacros;
use crate::kind::CacheKind;

/// A call that turns a source into an object, or into code on the way to one.
pub(crate) struct Compile<'a> {
    compiler: &'a Path,
    arguments: Arguments,
    env: &'a Env,
}

/// All that a compile depends on, as it was before the compile.
pub(crate) struct Inputs {
    pub digest: String,
    files: BTreeMap<PathBuf, Stamp>,
}

impl Inputs {
    pub fn are_unchanged(&self) -> bool {
        let mut files = self.files.iter();
        files.all(|(path, stamp)| Stamp::of_target(path).is_ok_and(|now| now == *stamp))
    }
}

impl<'a> Compile<'a> {
    /// Gives `None` for any other call, such as a link or a query.
    pub fn parse(
        compiler: &'a Path,
        arguments: &[OsString],
        env: &'a Env,
    ) -> Result<Option<Compile<'a>>, Bypass> {
        let arguments = Arguments::parse(compiler, arguments, env)?;
        let compile = Compile {
            compiler,
            arguments,
            env,
        };
        Ok(compile.arguments.compiles.then_some(compile))
    }

    /// `root` is left out of all paths, so that checkouts can share the result.
    pub fn inputs(&self, cache: CacheKind, root: Option<&str>) -> Result<Inputs, Bypass> {
        flags::check(self.compiler, &self.arguments)?;

        let mut digest = Digest::without(root);
        if self.arguments.records_folder() {
            digest.add_text(files::slashed(&std::env::current_dir()?).as_bytes());
        }

        for (name, value) in self.env.iter() {
            if name.to_str().is_some_and(is_keyed_variable) {
                digest.add_text(name.as_encoded_bytes());
                digest.add_text(value.as_encoded_bytes());
            }
        }

        let texts = passes::preprocess(self.compiler, &self.arguments, self.env)?;
        for text in &texts {
            for source in preprocessed::sources(text)? {
                // A `#line` directive may name anything.
                if source.is_certain || source.path.is_file() {
                    digest.add_file(source.path)?;
                }
            }
        }

        for file in self.arguments.named_files() {
            digest.add_file(file)?;
        }

        let files = digest.files.keys().map(PathBuf::as_path);
        let unused = match cache {
            CacheKind::Ccache => UnusedMacros::find(&self.arguments, &texts, files)?,
            // Its own key holds every value, and a digest must stand for only one of its entries.
            CacheKind::Sccache => UnusedMacros::default(),
        };
        for word in self.arguments.keyed_words() {
            digest.add_text(unused.keyed_part(word).as_bytes());
        }
        for piece in texts.iter().flat_map(|text| unused.keyed_pieces(text)) {
            digest.add_text(piece);
        }

        Ok(Inputs {
            digest: hash::of_texts(digest.parts),
            files: digest.files,
        })
    }
}

/// Search paths are left out: they differ between machines, and what they find is in the text.
fn is_keyed_variable(name: &str) -> bool {
    let is_search_path = ["PATH", "HOME", "INCLUDE"]
        .iter()
        .any(|ending| name.ends_with(ending));
    compilers::reads_unseen(name) && !is_search_path
}

struct Digest<'a> {
    root: Option<&'a str>,
    parts: Vec<hash::Digest>,
    files: BTreeMap<PathBuf, Stamp>,
}

impl<'a> Digest<'a> {
    fn without(root: Option<&'a str>) -> Digest<'a> {
        Digest {
            root: root.filter(|root| !root.is_empty()),
            parts: Vec::new(),
            files: BTreeMap::new(),
        }
    }

    fn add_text(&mut self, text: &[u8]) {
        let mut start = 0;
        if let Some(root) = self.root {
            for found in memmem::find_iter(text, root) {
                self.parts.push(hash::digest(&text[start..found]));
                start = found + root.len();
            }
        }
        self.parts.push(hash::digest(&text[start..]));
    }

    fn add_file(&mut self, path: PathBuf) -> Result<(), Bypass> {
        if self.files.contains_key(&path) {
            return Ok(());
        }

        let stamp = Stamp::of_target(&path)?;
        // Reading a pipe would take its content from the compiler.
        if !stamp.is_file() {
            return Err(Bypass::Unreadable);
        }

        let content = hash::digest_of_file(&path, &CancelToken::default())?;
        self.parts.push(content);
        self.files.insert(path, stamp);
        Ok(())
    }
}

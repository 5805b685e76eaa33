//! `include`: reading a config's files, each after those that it includes, into one document.

use std::io;
use std::path::Path;

use gates_host::files;

use super::document::{self, Item, Toml};
use super::{ConfigError, FileId, Problem, SourceFiles, Span, limits, read};

/// Gives the content of an included file, by its path from the project's root. That path has
/// forward slashes, and may start with `..`.
pub type ReadFile<'a> = &'a mut dyn FnMut(&str) -> io::Result<Vec<u8>>;

pub(super) fn read_all(
    files: &mut SourceFiles,
    main: FileId,
    read_file: ReadFile,
) -> Result<Item, ConfigError> {
    let mut reader = Includer {
        files,
        read_file,
        open: Vec::new(),
        merged: Item::new(Span::WHOLE_CONFIG, Toml::Table(Vec::new())),
    };

    reader.read(main, Path::new(""))?;
    Ok(reader.merged)
}

struct Includer<'a> {
    files: &'a mut SourceFiles,
    read_file: ReadFile<'a>,
    /// The names of the file that is being read, and of those that have led to it.
    open: Vec<String>,
    merged: Item,
}

impl Includer<'_> {
    /// `base` is where the file's paths start, from the project's root.
    fn read(&mut self, file: FileId, base: &Path) -> Result<(), ConfigError> {
        let document = read::config_file(self.files, file).map_err(|it| self.error(it))?;

        self.open.push(self.files.get(file).name.clone());
        for written in paths_in(&document).map_err(|it| self.error(it))? {
            self.include(written, base)?;
        }
        self.open.pop();

        document::merge_file(&mut self.merged, document);
        Ok(())
    }

    fn include(&mut self, written: &Item, base: &Path) -> Result<(), ConfigError> {
        let span = &written.span;
        let name = name_of(written, base).map_err(|it| self.error(it))?;

        if self.open.contains(&name) {
            let message = format!(
                "these files include each other: {} > {name}",
                self.open.join(" > ")
            );
            return Err(self.error(Problem::new(span, message, "remove one `include`")));
        }

        // A second reading would undo what files in between have replaced.
        if self.files.has(&name) {
            return Ok(());
        }
        if self.files.count() > limits::INCLUDES {
            let message = format!(
                "more files are included than the limit of {}",
                limits::INCLUDES
            );
            return Err(self.error(Problem::new(
                span,
                message,
                "look for a link that leads in a circle",
            )));
        }

        let bytes = (self.read_file)(&name)
            .map_err(|error| self.error(unreadable(span, &name, base, &error)))?;
        let file = self.files.add(&name, &bytes)?;
        self.read(file, base_of(Path::new(&name)))
    }

    fn error(&self, problem: Problem) -> ConfigError {
        self.files.error(vec![problem])
    }
}

fn paths_in(document: &Item) -> Result<&[Item], Problem> {
    match document.get("include") {
        None => Ok(&[]),
        Some(Item {
            value: Toml::List(paths),
            ..
        }) => Ok(paths),
        Some(other) => Err(Problem::new(
            &other.span,
            "expected a list",
            "write include = [\"PATH\"]",
        )),
    }
}

/// The included file's path from the project's root.
fn name_of(written: &Item, base: &Path) -> Result<String, Problem> {
    let refusal = |message, hint| Err(Problem::new(&written.span, message, hint));

    let Some(path) = written.as_text().filter(|path| !path.is_empty()) else {
        return refusal("expected a file's path", "");
    };
    if path.contains("{{") || path.contains('*') {
        return refusal("`include` takes no template and no glob", "name each file");
    }
    if path.contains('\\') {
        return refusal(
            "this path would differ between systems",
            "use forward slashes",
        );
    }
    if path.starts_with(['/', '~']) || path.contains(':') {
        return refusal(
            "only a file of the same repository can be included",
            "write a relative path",
        );
    }

    let name = files::slashed(&files::normalize(&base.join(path)));
    if name.is_empty() {
        return refusal("this names a folder", "name each file");
    }
    Ok(name)
}

/// A file's paths start at its folder. For one in `.config` that is the folder above, as for the
/// project's own config.
fn base_of(file: &Path) -> &Path {
    let folder = file.parent().unwrap_or(file);
    match folder.parent() {
        Some(above) if folder.ends_with(".config") => above,
        _ => folder,
    }
}

fn unreadable(span: &Span, name: &str, base: &Path, error: &io::Error) -> Problem {
    let hint = match error.kind() {
        io::ErrorKind::NotFound if base.as_os_str().is_empty() => {
            "the path starts at the project's root, which is the folder that holds .config"
                .to_owned()
        }
        io::ErrorKind::NotFound => format!("the path starts at {}", files::slashed(base)),
        _ => String::new(),
    };
    Problem::new(span, format!("cannot include {name}: {error}"), hint)
}

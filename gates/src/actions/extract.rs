//! The `extract` action: files out of a container image, which is never started.

use crate::config::Extract;
use crate::eval::Container;
use crate::host::files;
use crate::step::{Context, Failure};

pub(super) fn run(context: &Context, extract: &Extract) -> Result<(), Failure> {
    let (image, into, paths) = (
        context.scope.path_text(&extract.image)?,
        context.scope.path(&extract.into)?,
        context.scope.texts(&extract.from)?,
    );
    if let Some(glob) = paths.iter().find(|path| path.is_empty() || path.contains('*')) {
        return Err(Failure::Error(format!("`{glob}` is no path; `extract` takes no globs, so name the folder")));
    }
    let container = Container::reserve(context)?;
    let copy = || {
        container.ask(context, ["create", "--name", &container.name, "--", &image, "never-run"])?;
        files::create_dir_all(&into)?;
        // Podman follows a link unasked, and has no flag for it.
        let command: &[&str] = if container.is_podman(context)? { &["cp"] } else { &["cp", "--follow-link"] };
        paths.iter().try_for_each(|path| {
            let (from, into) = (format!("{}:{path}", container.name), files::slashed(&into));
            container.ask(context, [command, &[&from, &into]].concat()).map(drop)
        })
    };
    copy().and(container.remove(&context.env).map_err(Failure::Error))
}

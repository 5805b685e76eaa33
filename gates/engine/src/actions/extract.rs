//! The `extract` action: files out of a container image, which is never started.

use gates_config::Extract;
use gates_exec::step::{Context, Failure};

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is no path; `extract` takes no globs, so name the folder")]
struct NotAPath(String);

pub(super) fn run(context: &Context, extract: &Extract) -> Result<(), Failure> {
    let scope = context.scope;
    let image = scope.path_text(&extract.image)?;
    let into = scope.path(&extract.into)?;
    let paths = scope.texts(&extract.from)?;

    for path in &paths {
        if path.is_empty() || path.contains('*') {
            return Err(Failure::error(NotAPath(path.clone())));
        }
    }

    let container = context
        .own_container
        .expect("`Action::creates_container` holds for `extract`");
    container.copy_from_image(context, &image, &paths, &into)
}

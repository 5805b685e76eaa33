//! The `extract` action: files out of a container image, which is never started.

use gates_config::Extract;
use gates_exec::container::Container;
use gates_exec::step::{Context, Failure};

use crate::state::Run;

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is no path; `extract` takes no globs, so name the folder")]
struct NotAPath(String);

pub(super) fn run(context: &Context, run: &Run, extract: &Extract) -> Result<(), Failure> {
    let scope = context.scope;
    let image = scope.path_text(&extract.image)?;
    let into = scope.path(&extract.into)?;
    let paths = scope.texts(&extract.from)?;

    for path in &paths {
        if path.is_empty() || path.contains('*') {
            return Err(Failure::error(NotAPath(path.clone())));
        }
    }

    // The journal comes first, so that the container is removed even if this run is killed.
    let container = Container::with_new_name(scope, run.id)?;
    run.journal.register_container(context.label, &container)?;

    let copied = container.copy_from_image(context, &image, &paths, &into);
    run.remove_container(&container, scope.env());
    copied
}

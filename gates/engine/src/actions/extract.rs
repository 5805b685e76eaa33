//! The `extract` action: files out of a container image, which is never started.

use gates_config::Extract;
use gates_exec::step::ContainerCommands;
use gates_exec::step::{Context, Failure};
use gates_host::files;

pub(super) fn run(context: &Context, extract: &Extract) -> Result<(), Failure> {
    let scope = context.scope;
    let image = scope.path_text(&extract.image)?;
    let into = scope.path(&extract.into)?;
    let paths = scope.texts(&extract.from)?;
    if let Some(glob) = paths
        .iter()
        .find(|path| path.is_empty() || path.contains('*'))
    {
        return Err(Failure::Error(format!(
            "`{glob}` is no path; `extract` takes no globs, so name the folder"
        )));
    }

    let container = context
        .own_container
        .expect("`Action::creates_container` holds for `extract`");
    container.query(
        context,
        [
            "create",
            "--name",
            &container.name,
            "--",
            &image,
            "never-run",
        ],
    )?;
    files::create_dir_all(&into)?;

    // Podman always follows a link, and has no flag for it.
    let copy: &[&str] = if container.is_podman(context)? {
        &["cp"]
    } else {
        &["cp", "--follow-link"]
    };

    let into = files::slashed(&into);
    for path in paths {
        let from = format!("{}:{path}", container.name);
        container.query(context, [copy, &[&from, &into]].concat())?;
    }
    Ok(())
}

//! Gates on other hosts, through the real servers of `.ci/lab`.

use std::process::Command;

use crate::measure::{Work, time};
use crate::support::{Lab, Project};
use crate::workload::{external, tree};

/// What a script around rsync and ssh would do, after an edit to one file.
pub fn ssh(work: &Work) {
    let config = "hosts.box.ssh = 'box'\n[[gate]]\nname = 'g'\nhost = 'box'\nsteps = ['true']";
    let (project, size) = tree(work, config, "");
    let (project, _lab) = Lab::start(project, "ssh");

    let script = "sh -c 'rsync -a --delete --exclude .git ./ box:~/copy && ssh box true'";
    let after_edit = |command: Command| {
        project.write("edited.cpp", gates_host::random().to_string());
        command
    };

    time(&mut project.command("gate"));
    time(&mut external(&project, script));
    work.compare(
        &format!("A gate through ssh after one edit in {size}"),
        "`rsync`, then `ssh true`",
        || after_edit(project.command("gate")),
        || after_edit(external(&project, script)),
    );
}

/// Cells that each hold one of the three GPUs for two seconds.
pub fn slurm(work: &Work) {
    let cells = 12 * work.scale;
    let (project, lab) = Lab::start(Project::empty(), "slurm");
    project.config(&format!(
        "matrix.axes.n = {:?}\nhosts.cluster = {{ slurm = [], home = {:?} }}\n\
         [[gate]]\nname = 'g'\nhost = 'cluster'\ngpus = 1\nsteps = ['sleep 2']",
        Vec::from_iter(0..cells),
        lab.path("home/gates"),
    ));
    project.commit();

    work.compare(
        &format!("{cells} cells of 2 s on Slurm's 3 GPUs"),
        "the ideal",
        || project.command("gate"),
        || external(&project, &format!("sleep {}", cells * 2 / 3)),
    );
}

//! Packing, checking and moving files.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::measure::Work;
use crate::support::server::Minio;
use crate::support::{Dice, Project, finish, gate_of, provided};
use crate::workload::{tree, words};

pub fn archive(work: &Work) {
    let (project, size) = tree(work, "", "");
    fs::remove_dir_all(project.path(".git")).unwrap();
    project.config(&gate_of(
        "{ archive = { from = '.', to = '../ours.tar.gz' } }",
    ));
    let name = "tar with pigz";
    let peer = || words(&project, "tar -I pigz -cf ../peer.tar.gz .");
    work.compare(
        &format!("tar.gz of {size}"),
        name,
        || project.command("gate"),
        peer,
    );
    if !work.alone {
        let size_of = |side: &str| {
            project
                .outside
                .join(format!("{side}.tar.gz"))
                .metadata()
                .unwrap()
                .len()
        };

        let ours = size_of("ours");
        let theirs = size_of("peer");
        println!(
            "| Its size | {ours} B | | {name} | {theirs} B | {:.3} |",
            ours as f64 / theirs as f64
        );
    }
}

pub fn s3(work: &Work) {
    let minio = Minio::start();
    let project = minio.keys(Project::new(&format!(
        "[cache]\ncompiler = 'ccache'\n{}{}",
        minio.table(true),
        gate_of("'echo $CCACHE_DIR'")
    )));
    let folder = PathBuf::from(project.output().trim());
    let mut dice = Dice(3);
    for n in 0..5000 * work.scale {
        let bytes: Vec<u8> = (0..dice.below(8400))
            .flat_map(|_| (dice.below(1 << 32) as u32).to_le_bytes())
            .collect();
        gates_host::files::write_atomic(
            &folder.join(format!("{:x}/{:x}/{n:031}R", n % 16, n / 16 % 16)),
            &bytes,
        )
        .unwrap();
    }

    let pipe = |script: &str| {
        let mut command = project.tool("bash");
        command
            .args(["-o", "pipefail", "-ec", script, "-"])
            .args([&folder, &project.outside.join("copy")]);
        command
            .env("AWS_ENDPOINT_URL", &minio.endpoint)
            .env("AWS_DEFAULT_REGION", "us-east-1");
        command
    };

    let save = || {
        for key in minio.objects("ccache/") {
            minio.bucket().delete(&key, &Default::default()).unwrap();
        }
        project.command("gate")
    };

    let name = r"`tar \| zstd \| aws s3 cp -`";
    work.compare(
        &format!("A ccache folder of {} files to S3", 5000 * work.scale),
        name,
        save,
        || pipe(r#"tar -C "$1" -c . | zstd -1 -T0 | aws s3 cp - s3://cache/peer"#),
    );
    let without = |folder: &Path, command: Command| {
        gates_host::files::remove(folder).unwrap();
        command
    };

    let restore = r#"mkdir "$2"; aws s3 cp s3://cache/peer - | zstd -d | tar -C "$2" -x"#;
    work.compare(
        "The same from S3",
        "the reverse pipe",
        || without(&folder, project.command("gate")),
        || without(&project.outside.join("copy"), pipe(restore)),
    );
}

pub fn audit(work: &Work) {
    let project = Project::with_steps(
        "{ audit = { from = 'libcurand.so.10', archs = ['80-real', '90-real'] } }",
    );
    finish(
        project
            .tool("unzip")
            .args(["-qj", &provided("CURAND_WHEEL"), "*/libcurand.so.10"]),
    )
    .passes();
    let list = || {
        let mut command = project.tool(provided("CUOBJDUMP"));
        command.args(["-lelf", "-lptx", "libcurand.so.10"]);
        command
    };

    work.compare(
        "An audit of libcurand",
        "`cuobjdump -lelf -lptx`",
        || project.command("gate"),
        list,
    );
}

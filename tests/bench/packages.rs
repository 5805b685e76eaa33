//! Packing, checking and moving files.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use gates_host::files;

use crate::measure::Work;
use crate::support::server::Minio;
use crate::support::{Dice, Project, finish, gate_of, provided};
use crate::workload::{external, tree};

pub fn archive(work: &Work) {
    let (project, size) = tree(work, "", "");
    fs::remove_dir_all(project.path(".git")).unwrap();
    project.config(&gate_of(
        "{ archive = { from = '.', to = '../ours.tar.gz' } }",
    ));

    let name = "tar with pigz";
    work.compare(
        &format!("tar.gz of {size}"),
        name,
        || project.command("gate"),
        || external(&project, "tar -I pigz -cf ../peer.tar.gz ."),
    );

    if !work.alone {
        let ours = file_size(&project.outside.join("ours.tar.gz"));
        let theirs = file_size(&project.outside.join("peer.tar.gz"));
        println!(
            "| Its size | {ours} B | | {name} | {theirs} B | {:.3} |",
            ours as f64 / theirs as f64
        );
    }
}

fn file_size(path: &Path) -> u64 {
    path.metadata().unwrap().len()
}

/// Saving a compiler cache to a bucket, and restoring it.
pub fn s3(work: &Work) {
    let minio = Minio::start();
    let config = format!(
        "[cache]\ncompiler = 'ccache'\n{}{}",
        minio.table(true),
        gate_of("'echo $CCACHE_DIR'")
    );
    let project = minio.keys(Project::new(&config));

    let count = 5000 * work.scale;
    let folder = PathBuf::from(project.output().trim());
    fill_cache(&folder, count);

    let save = r#"tar -C "$1" -c . | zstd -1 -T0 | aws s3 cp - s3://cache/peer"#;
    work.compare(
        &format!("A ccache folder of {count} files to S3"),
        r"`tar \| zstd \| aws s3 cp -`",
        || {
            for key in minio.objects("ccache/") {
                minio.bucket().delete(&key, &Default::default()).unwrap();
            }
            project.command("gate")
        },
        || aws_script(&project, &minio, save, &folder),
    );

    let restore = r#"mkdir "$2"; aws s3 cp s3://cache/peer - | zstd -d | tar -C "$2" -x"#;
    work.compare(
        "The same from S3",
        "the reverse pipe",
        || {
            files::remove(&folder).unwrap();
            project.command("gate")
        },
        || {
            files::remove(&project.outside.join("copy")).unwrap();
            aws_script(&project, &minio, restore, &folder)
        },
    );
}

/// Writes `count` files that do not compress, in the layout of ccache.
fn fill_cache(folder: &Path, count: usize) {
    let mut dice = Dice(3);
    for n in 0..count {
        let length = 4 * dice.below(8400);
        let name = format!("{:x}/{:x}/{n:031}R", n % 16, n / 16 % 16);
        files::write_atomic(&folder.join(name), &dice.bytes(length)).unwrap();
    }
}

/// A bash script whose `aws` talks to MinIO. `$1` is the cache, and `$2` the place for a copy.
fn aws_script(project: &Project, minio: &Minio, script: &str, cache: &Path) -> Command {
    let mut command = project.tool("bash");
    command
        .args(["-o", "pipefail", "-ec", script, "-"])
        .arg(cache)
        .arg(project.outside.join("copy"))
        .env("AWS_ENDPOINT_URL", &minio.endpoint)
        .env("AWS_DEFAULT_REGION", "us-east-1");
    command
}

pub fn audit(work: &Work) {
    let project = Project::with_steps(
        "{ audit = { from = 'libcurand.so.10', archs = ['80-real', '90-real'] } }",
    );
    let wheel = provided("CURAND_WHEEL");
    finish(
        project
            .tool("unzip")
            .args(["-qj", &wheel, "*/libcurand.so.10"]),
    )
    .passes();

    work.compare(
        "An audit of libcurand",
        "`cuobjdump -lelf -lptx`",
        || project.command("gate"),
        || {
            let mut command = project.tool(provided("CUOBJDUMP"));
            command.args(["-lelf", "-lptx", "libcurand.so.10"]);
            command
        },
    );
}

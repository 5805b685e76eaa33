//! The `archive` action.

use std::fs::File;
use std::io::Read;

use sha2::Digest;

use crate::support::{Project, finish};

pub const FORMATS: [&str; 3] = ["tar.gz", "tar.zst", "zip"];

pub fn project() -> Project {
    let project = Project::with_steps(
        "{ archive = { from = 'stage/pkg', to = 'dist/pkg.{{ item }}' }, for-each = ['tar.gz', \
         'tar.zst', 'zip'] }",
    );
    let text: String = (0..200_000u64)
        .map(|n| format!("line {} of a larger file\n", n * n % 1009))
        .collect();

    project
        .write("stage/pkg/z.txt", text)
        .write("stage/pkg/Größe.txt", "ü")
        .write(&format!("stage/pkg/sub/{}", "n".repeat(120)), "");
    project
}

pub fn packed(project: &Project) -> Vec<String> {
    project.run("gate").passes();
    FORMATS
        .iter()
        .map(|format| project.read(&format!("dist/pkg.{format}.sha256")))
        .collect()
}

/// `name mode size` for each entry.
fn listing(project: &Project, format: &str) -> Vec<String> {
    let file = open(project, &format!("dist/pkg.{format}"));
    match format {
        "tar.gz" => tar_listing(flate2::read::GzDecoder::new(file)),
        "tar.zst" => tar_listing(zstd::Decoder::new(file).unwrap()),
        _ => zip_listing(file),
    }
}

fn tar_listing(reader: impl Read) -> Vec<String> {
    let mut lines = Vec::new();
    for entry in tar::Archive::new(reader).entries().unwrap() {
        let entry = entry.unwrap();
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let mode = entry.header().mode().unwrap();
        lines.push(format!("{name} {mode:o} {}", entry.size()));
    }

    lines
}

fn zip_listing(file: File) -> Vec<String> {
    let mut zip = zip::ZipArchive::new(file).unwrap();

    let mut lines = Vec::new();
    for index in 0..zip.len() {
        let entry = zip.by_index(index).unwrap();
        let mode = entry.unix_mode().unwrap() & 0o777;
        let size = if entry.is_symlink() { 0 } else { entry.size() };
        lines.push(format!("{} {mode:o} {size}", entry.name()));
    }

    lines
}

#[test]
fn an_archive_holds_the_folder_itself_in_order_with_a_checksum() {
    let project = project();
    let outcome = project.run("gate").passes();
    let size = project.path("stage/pkg/z.txt").metadata().unwrap().len();
    let long = format!("pkg/sub/{} 644 0", "n".repeat(120));

    for format in FORMATS {
        assert_eq!(
            listing(&project, format),
            [
                "pkg/ 755 0",
                "pkg/Größe.txt 644 2",
                "pkg/sub/ 755 0",
                &long,
                &format!("pkg/z.txt 644 {size}")
            ]
        );

        let digest = format!(
            "{:x}",
            sha2::Sha256::digest(
                std::fs::read(project.path(&format!("dist/pkg.{format}"))).unwrap()
            )
        );

        assert_eq!(
            project.read(&format!("dist/pkg.{format}.sha256")),
            format!("{digest}  pkg.{format}\n")
        );
        assert!(outcome.stdout.contains(&digest));
    }
}

#[test]
fn the_bytes_do_not_depend_on_the_time_or_the_place() {
    let other = project();
    File::options()
        .write(true)
        .open(other.path("stage/pkg/z.txt"))
        .unwrap()
        .set_modified(std::time::UNIX_EPOCH)
        .unwrap();
    assert_eq!(packed(&project()), packed(&other));
}

#[cfg(unix)]
#[test]
fn modes_and_links_are_kept_whatever_the_umask() {
    let steps = "{ shell = 'sh', script = 'mkdir pkg; cd pkg; touch plain tool; chmod +x tool; \
                 ln -s tool link' }, { archive = { from = 'pkg', to = 'dist/pkg.{{ item }}' }, \
                 for-each = ['tar.gz', 'zip'] }";

    for umask in ["022", "077", "002"] {
        let mut project = Project::with_steps(steps);
        project.program.splice(
            0..0,
            ["sh", "-c", &format!("umask {umask}; exec \"$@\""), "sh"].map(Into::into),
        );

        project.run("gate").passes();
        for format in ["tar.gz", "zip"] {
            assert_eq!(
                listing(&project, format),
                [
                    "pkg/ 755 0",
                    "pkg/link 777 0",
                    "pkg/plain 644 0",
                    "pkg/tool 755 0"
                ],
                "{umask}"
            );
        }
    }
}

#[test]
fn a_failure_leaves_no_archive() {
    for (keys, message) in [
        (
            "from = 'missing', to = 'dist/a.tar.gz'",
            "there is no such folder",
        ),
        ("from = 'empty', to = 'dist/a.tar.gz'", "it is empty"),
        (
            "from = '.', to = 'dist/a.tar.gz'",
            "inside the folder that it packs",
        ),
    ] {
        let project = Project::with_steps(&format!("'mkdir empty', {{ archive = {{ {keys} }} }}"));
        project.run("gate").exits(1).says(message);
        assert!(!project.has("dist"));
    }
}

#[cfg(unix)]
#[test]
#[ignore = "needs GNU tar, zstd and unzip, and takes a while"]
fn a_file_above_4_gib_and_awkward_names_are_read_by_tar_and_unzip() {
    let project = project();
    File::create(project.path("stage/pkg/huge"))
        .unwrap()
        .set_len((4 << 30) + 1)
        .unwrap();

    project.run("gate").passes();
    for list in [
        "tar -tvf dist/pkg.tar.gz",
        "tar -tvf dist/pkg.tar.zst",
        "unzip -l dist/pkg.zip && unzip -q dist/pkg.zip -x '*/huge' && ls -R pkg",
    ] {
        let listed = finish(
            project
                .tool("sh")
                .args(["-c", list])
                .env("LC_ALL", "C.UTF-8"),
        )
        .passes();

        listed
            .says("4294967297")
            .says("Größe.txt")
            .says(&"n".repeat(120));
    }
}

fn open(project: &Project, name: &str) -> File {
    File::open(project.path(name)).unwrap()
}

#[test]
fn entries_are_dated_by_source_date_epoch() {
    let project = Project::with_steps(
        "{ archive = { from = 'sdk', to = 'p.{{ item }}' }, for-each = ['tar.gz', 'zip'] }",
    );
    project.write("sdk/v.h", "");
    finish(
        project
            .command("gate")
            .env("SOURCE_DATE_EPOCH", "1700000000"),
    )
    .passes();

    for entry in tar::Archive::new(flate2::read::GzDecoder::new(open(&project, "p.tar.gz")))
        .entries()
        .unwrap()
    {
        assert_eq!(entry.unwrap().header().mtime().unwrap(), 1_700_000_000);
    }

    let dated = zip::ZipArchive::new(open(&project, "p.zip"))
        .unwrap()
        .by_name("sdk/v.h")
        .unwrap()
        .last_modified()
        .unwrap();
    assert_eq!(dated.to_string(), "2023-11-14 22:13:20");

    finish(project.command("gate").env("SOURCE_DATE_EPOCH", "today"))
        .exits(1)
        .says("SOURCE_DATE_EPOCH is `today`");
}

#[cfg(unix)]
#[test]
fn a_link_that_leaves_the_folder_is_refused_unless_it_is_allowed() {
    let project = Project::with_steps("{ archive = { from = 'sdk', to = 'p.tar.gz' } }");
    project.write("sdk/a/v.h", "");
    for (link, target) in [
        ("inside", "../sdk/a/v.h"),
        ("beside", "../other"),
        ("absolute", "/etc/hosts"),
    ] {
        std::os::unix::fs::symlink(target, project.path("sdk").join(link)).unwrap();
    }

    project
        .run("gate")
        .exits(1)
        .says("the link sdk/absolute leads to /etc/hosts");
    assert!(!project.has("p.tar.gz"));

    let step =
        "{ archive = { from = 'sdk', to = 'p.tar.gz', allow-dangling = ['beside', 'abs*'] } }";
    project
        .config(&crate::support::gate_of(step))
        .run("gate")
        .passes()
        .never_says("warning");
}

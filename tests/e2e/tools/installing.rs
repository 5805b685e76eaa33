//! Downloads, `install` commands and conda.

use sha2::Digest;

use crate::support::{Project, gate_of, helper, on_path, server};

#[test]
fn a_prune_beside_a_run_cannot_remove_the_tool_that_it_has_just_installed() {
    let program = std::fs::read(helper()).unwrap();
    let sha256 = format!("{:x}", sha2::Sha256::digest(&program));
    let url = server::http(move |_| (200, program.clone()));
    let tools = format!(
        "[tools]\n\
         first = {{ url = '{url}', sha256 = '{sha256}' }}\n\
         second = {{ bin = 'made', install = 'helper hold install' }}"
    );

    let project = on_path(Project::new(&format!("{tools}\n{}", gate_of(""))), &["bin"]);
    let setup = project.start("setup");
    let installing_the_second = project.held("install");
    project
        .run("cache prune --all")
        .passes()
        .says("tools (0; 1 in use");

    project.fake_tool("bin/made", "");
    installing_the_second.release();
    setup.finish().passes();
}

fn tar_gz(entries: &[(&str, &[u8], Option<&str>)]) -> Vec<u8> {
    let mut builder = tar::Builder::new(flate2::write::GzEncoder::new(
        Vec::new(),
        flate2::Compression::none(),
    ));

    for (name, content, link) in entries {
        let mut header = tar::Header::new_gnu();

        // By hand, since the builder refuses the names that this is about.
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_size(content.len() as u64);
        header.set_mode(0o755);
        if let Some(target) = link {
            header.set_entry_type(tar::EntryType::Symlink);
            header.set_link_name(target).unwrap();
        }

        header.set_cksum();
        builder.append(&header, *content).unwrap();
    }

    builder.into_inner().unwrap().finish().unwrap()
}

fn downloading(bytes: Vec<u8>, sha256: Option<&str>) -> Project {
    let sha256 = sha256.map_or_else(
        || format!("{:x}", sha2::Sha256::digest(&bytes)),
        str::to_owned,
    );
    let url = server::http(move |head| {
        if head.starts_with("GET /tool ") {
            (200, bytes.clone())
        } else {
            (404, Vec::new())
        }
    });

    Project::new(&format!(
        "[params]\n\
         name = {{ default = 'tool' }}\n\
         [tools]\n\
         fetched = {{ url = '{url}/{{{{ params.name }}}}', sha256 = '{sha256}' }}\n\
         {}",
        gate_of("'fetched say hello'")
    ))
}

#[test]
fn a_download_is_installed_on_first_use() {
    let program = std::fs::read(helper()).unwrap();
    for bytes in [
        tar_gz(&[(
            &format!("pkg-1.0/bin/fetched{}", std::env::consts::EXE_SUFFIX),
            &program,
            None,
        )]),
        program.clone(),
    ] {
        let project = downloading(bytes, None);
        project
            .run("plan")
            .passes()
            .says("the tool fetched is not there yet");

        project
            .run("gate")
            .passes()
            .says("downloading")
            .says("hello\n");

        project.run("gate").passes().never_says("downloading");
        project.run("gate -p name=missing").exits(3).says("404");
    }
}

#[test]
fn an_archive_without_modes_or_with_a_long_window_is_installed() {
    let program = std::fs::read(helper()).unwrap();
    let name = format!("fetched{}", std::env::consts::EXE_SUFFIX);
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    let from_windows = zip::write::SimpleFileOptions::default().system(zip::System::Dos);
    zip.start_file(
        &name,
        from_windows.compression_method(zip::CompressionMethod::Stored),
    )
    .unwrap();

    std::io::Write::write_all(&mut zip, &program).unwrap();

    let mut zstd = zstd::Encoder::new(Vec::new(), 1).unwrap();
    zstd.window_log(28).unwrap();
    std::io::copy(
        &mut flate2::read::GzDecoder::new(&tar_gz(&[(&name, &program, None)])[..]),
        &mut zstd,
    )
    .unwrap();

    for bytes in [zip.finish().unwrap().into_inner(), zstd.finish().unwrap()] {
        downloading(bytes, None)
            .run("gate")
            .passes()
            .says("hello\n");
    }
}

#[test]
fn a_wrong_hash_or_an_entry_that_points_outside_is_refused() {
    for (entries, sha256, message) in [
        (
            &[("fetched", &b""[..], None)][..],
            Some("00"),
            "its SHA-256 is",
        ),
        (
            &[("../../escaped", b"", None)],
            None,
            "points outside its folder",
        ),
        (
            &[("/escaped", b"", None)],
            None,
            "points outside its folder",
        ),
        (
            &[("link", b"", Some("../..")), ("link/escaped", b"", None)],
            None,
            "points outside its folder",
        ),
    ] {
        let project = downloading(tar_gz(entries), sha256);
        project.run("gate").exits(3).says(message);
        let left: Vec<_> = std::fs::read_dir(project.home.join("tools"))
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .filter(|path| path.extension().is_none_or(|ending| ending != "lock"))
            .collect();

        assert!(
            left.is_empty() && !project.home.join("escaped").exists(),
            "{left:?}"
        );
    }
}

#[test]
fn an_install_command_runs_only_under_setup() {
    let config = format!(
        "[tools]\nmaker = {{ install = 'helper copy-self ../bin/maker{{{{ exe }}}}' }}\n{}",
        gate_of("'maker say made'")
    );
    let project = on_path(Project::new(&config), &["bin"]);

    project
        .write("../bin/keep", "")
        .run("gate")
        .exits(3)
        .says("fix: run `xtask setup`");

    project
        .run("doctor")
        .exits(3)
        .says("fix: run `xtask setup`");

    project.run("setup").passes();
    assert_eq!(project.output(), "made\n");
}

#[test]
fn conda_is_found_where_its_variable_points_and_its_tools_in_every_folder() {
    let config = format!(
        "[tools]\nmade = {{ conda = 'made' }}\n{}",
        gate_of("'made say ran'")
    );
    let places: &[&str] = if cfg!(windows) {
        &[".", "Library/mingw-w64/bin", "Scripts"]
    } else {
        &["bin"]
    };

    for place in places {
        let project = Project::new(&config);
        let conda = format!(
            "#!/bin/sh\nfor word; do prefix=$last; last=$word; done\nhelper mkdir \"$prefix/{place}\" + mkdir \"$prefix/conda-meta\"\n\
             helper copy-self \"$prefix/{place}/made{}\"\n\
             echo '{{\"name\": \"made\", \"files\": [\"{place}/made\"]}}' > \"$prefix/conda-meta/made.json\"\n",
            std::env::consts::EXE_SUFFIX
        );

        project.write_executable("../miniconda/condabin/conda", &conda);
        let top = project.outside.join("miniconda");
        let git = which::which("git").unwrap();

        // Windows finds the shell beside git. On Linux that folder may hold a real conda.
        let for_shell = if cfg!(windows) {
            vec![git.parent().unwrap().to_str().unwrap()]
        } else {
            Vec::new()
        };

        let project = on_path(project, &for_shell)
            .env("CONDA", top)
            .env("MAMBA_EXE", "")
            .env("CONDA_EXE", "");

        project.run("gate").passes().says("ran\n");
    }
}

#[test]
#[ignore = "needs micromamba"]
fn a_failed_install_from_conda_says_why() {
    let project = Project::new(&format!(
        "tools.zstd = {{ version = '>=99', conda = 'zstd>=99' }}\n{}",
        gate_of("")
    ));

    project.run("gate").exits(3).says("does not exist");
}

//! The `index` and `upload` actions.

use sha2::Digest;

use crate::python::PYTHON;
use crate::support::server::{self, Minio};
use crate::support::{Project, finish, gate_of};

#[test]
fn an_index_is_merged_and_a_rebuilt_wheel_gets_its_new_hash() {
    let project = Project::with_steps(
        "{ index = { from = 'dist/*', into = 'site', base-url = 'https://example.com/v1/' } }",
    );
    let foreign =
        "<A data-requires-python=\"&gt;=3.9\"\n href='old.whl'>my_lib-0.9-py3-none-any.whl</A>";
    project
        .write("site/my-lib/index.html", foreign)
        .write("site/index.html", "<a href=\"other/\">other</a>");

    for content in ["first", "rebuilt"] {
        project
            .write("dist/My_Lib-1.0+cu121-py3-none-any.whl", content)
            .run("gate")
            .passes();
    }

    let link = format!(
        "<a href=\"https://example.com/v1/My_Lib-1.0%2Bcu121-py3-none-any.whl#sha256={:x}\">My_Lib-1.0+cu121-py3-none-any.whl</a>",
        sha2::Sha256::digest("rebuilt")
    );
    assert!(
        project
            .read("site/my-lib/index.html")
            .contains(&format!("<body>\n{link}<br>\n{foreign}<br>\n</body>"))
    );
    assert!(
        project
            .read("site/index.html")
            .contains("<a href=\"my-lib/\">my-lib</a><br>\n<a href=\"other/\">other</a>")
    );

    project
        .write("dist/notes.txt", "")
        .run("gate")
        .exits(1)
        .says("neither a wheel");
}

/// Installs the package `tiny` from the index at `url`.
fn pip_install(project: &Project, url: &str) -> crate::support::Outcome {
    finish(project.tool(PYTHON).args([
        "-m",
        "pip",
        "install",
        "--isolated",
        "--disable-pip-version-check",
        "--no-cache-dir",
        "--target=installed",
        "--index-url",
        url,
        "tiny",
    ]))
}

#[test]
#[ignore = "needs Python and pip"]
fn pip_installs_from_the_index_and_checks_the_hash() {
    let project = Project::with_steps("{ index = { from = 'dist/*', into = 'site' } }");
    project
        .write("tiny.py", "")
        .write(
            "tiny-1+cu1.dist-info/METADATA",
            "Metadata-Version: 2.1\nName: tiny\nVersion: 1+cu1\n",
        )
        .write("tiny-1+cu1.dist-info/RECORD", "");

    project
        .write(
            "tiny-1+cu1.dist-info/WHEEL",
            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        )
        .write("dist/.keep", "");
    finish(project.tool(PYTHON).args([
        "-m",
        "zipfile",
        "-c",
        "dist/tiny-1+cu1-py3-none-any.whl",
        "tiny.py",
        "tiny-1+cu1.dist-info",
    ]))
    .passes();

    project.run("gate").passes();
    let site = project.path("site");
    let url = server::http(move |head| {
        let mut path = head.split(' ').nth(1).unwrap_or("/")[1..].replace("%2B", "+");
        if path.ends_with('/') {
            path += "index.html";
        }

        match std::fs::read(site.join(path)) {
            Ok(bytes) => (200, bytes),
            Err(_) => (404, Vec::new()),
        }
    });

    pip_install(&project, &url).passes();
    assert!(project.has("installed/tiny.py"));

    project.write("site/tiny/tiny-1+cu1-py3-none-any.whl", "tampered");
    pip_install(&project, &url)
        .exits(1)
        .says("DO NOT MATCH THE HASHES");
}

fn upload_gate(endpoint: &str, to: &str) -> String {
    gate_of(&format!(
        "{{ upload = {{ from = 'index.html', to = '{to}', endpoint = '{endpoint}' }} }}"
    ))
}

#[test]
fn an_upload_states_its_content_type_and_its_failure_fails_the_step() {
    let endpoint = server::http(|head| {
        let is_expected =
            head.starts_with("PUT /b/site/index.html ") && head.contains("content-type: text/html");
        let status = if is_expected { 200 } else { 403 };
        (status, Vec::new())
    });

    let project = Project::new(&upload_gate(&endpoint, "s3://b/site/"));
    project
        .write("index.html", "")
        .run("gate")
        .exits(1)
        .says("AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY are not set");

    let project = project.with_s3_keys();
    project.run("gate").passes();

    project
        .config(&upload_gate(&endpoint, "s3://b/other"))
        .run("gate")
        .exits(1)
        .says("403");
}

#[test]
#[ignore = "needs MinIO"]
fn folders_and_large_files_are_uploaded() {
    let minio = Minio::start();
    let project = minio.keys(Project::with_steps(&format!(
        "{{ upload = {{ from = ['site', '*.whl'], to = 's3://cache/v 1', endpoint = '{}' }} }}",
        minio.endpoint
    )));

    project
        .write("site/a/index.html", "")
        .write("big+cu1.whl", vec![7; 33 << 20])
        .run("gate")
        .passes();

    let listed: Vec<(String, u64)> = minio
        .bucket()
        .list("", &Default::default())
        .unwrap()
        .into_iter()
        .map(|object| (object.key, object.size))
        .collect();

    assert_eq!(
        listed,
        [
            ("v 1/big+cu1.whl".to_owned(), 33 << 20),
            ("v 1/site/a/index.html".to_owned(), 0)
        ]
    );
}

#[test]
fn a_request_that_timed_out_is_repeated_and_an_empty_object_is_read() {
    let calls = std::sync::atomic::AtomicU32::new(0);
    let endpoint =
        server::http(
            move |_| match calls.fetch_add(1, std::sync::atomic::Ordering::Relaxed) {
                0 => (400, b"<Error><Code>RequestTimeout</Code></Error>".to_vec()),
                _ => (416, b"<Error><Code>InvalidRange</Code></Error>".to_vec()),
            },
        );

    assert_eq!(
        server::download(&server::bucket(&endpoint, None), "a"),
        Some(Vec::new())
    );
}

#[test]
fn files_are_uploaded_side_by_side_and_pages_after_them() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    let project = Project::with_steps(&format!(
        "{{ upload = {{ from = 'site', to = 's3://b/', endpoint = '{endpoint}' }} }}"
    ));
    for name in ["a.whl", "b.whl", "c.whl", "index.html", "inner/index.html"] {
        project.write(&format!("site/{name}"), "");
    }
    let project = project.with_s3_keys();
    let running = project.start("gate");

    // No request of a batch is answered until all have come.
    for expected in [
        &["a.whl", "b.whl", "c.whl"][..],
        &["inner/index.html"],
        &["index.html"],
    ] {
        let streams = Vec::from_iter(expected.iter().map(|_| server::accept(&listener)));
        let mut heads = Vec::from_iter(streams.iter().map(server::read_head));
        heads.sort();

        for ((head, name), mut stream) in heads.iter().zip(expected).zip(streams) {
            assert!(head.starts_with(&format!("PUT /b/site/{name} ")), "{head}");
            server::respond(&mut stream, 200, "", b"").unwrap();
        }
    }
    running.finish().passes();
}

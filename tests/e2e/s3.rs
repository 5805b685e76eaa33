//! S3 as people have it set up: endpoints, profiles, regions, retries, secrets and proxies.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use crate::support::{Project, gate_of, server};

/// The file is empty, since the scripted server reads no body.
fn uploading(more_keys: &str) -> Project {
    let project = Project::new(&gate_of(&format!(
        "{{ upload = {{ from = 'f', to = 's3://b/'{more_keys} }} }}"
    )));
    project.write("f", "");
    project.with_s3_keys()
}

/// A server that takes everything, and the heads of its requests.
fn recording() -> (String, Arc<Mutex<Vec<String>>>) {
    let heads = Arc::new(Mutex::new(Vec::new()));
    let seen = heads.clone();
    let endpoint = server::http(move |head| {
        seen.lock().unwrap().push(head.to_owned());
        (200, b"<R/>".to_vec())
    });
    (endpoint, heads)
}

/// Were an endpoint overlooked, the request would go to this proxy on loopback, and not to Amazon.
fn fenced(project: Project) -> Project {
    project
        .env("https_proxy", server::http(|_| (403, Vec::new())))
        .env("no_proxy", "")
        .env("NO_PROXY", "")
}

#[test]
fn the_endpoint_and_the_region_come_from_variables_or_the_profile() {
    let (endpoint, heads) = recording();
    let refusing = server::http(|_| (403, Vec::new()));
    fenced(uploading(""))
        .env("AWS_ENDPOINT_URL", &endpoint)
        .run("gate")
        .passes();

    fenced(uploading(""))
        .env("AWS_ENDPOINT_URL", &refusing)
        .env("AWS_ENDPOINT_URL_S3", &endpoint)
        .run("gate")
        .passes();

    let project = fenced(uploading("")).env("AWS_PROFILE", "team");
    let config = format!(
        "[profile team]\n\
         region = eu-west-1\n\
         services = s\n\
         [services s]\n\
         s3 =\n  endpoint_url = {endpoint}"
    );

    project
        .write("../user/aws-config", config)
        .run("gate")
        .passes();

    let heads = heads.lock().unwrap();
    assert!(
        heads.len() == 3 && heads[0].contains("/us-east-1/") && heads[2].contains("/eu-west-1/"),
        "{heads:?}"
    );
}

/// A server that refuses each request whose head lacks `accepted`, and names its own region.
fn server_accepting(accepted: &'static str) -> String {
    server::http_with_headers(move |head| {
        let status = if head.contains(accepted) { 200 } else { 301 };
        (
            status,
            "x-amz-bucket-region: eu-west-1\r\n".to_owned(),
            Vec::new(),
        )
    })
}

#[test]
fn the_region_that_a_refusal_names_is_followed_once() {
    uploading(&format!(
        ", endpoint = '{}'",
        server_accepting("/eu-west-1/")
    ))
    .run("gate")
    .passes();

    uploading(&format!(", endpoint = '{}'", server_accepting("/none/")))
        .run("gate")
        .exits(1)
        .says("301");
}

#[cfg(unix)]
#[test]
fn an_upload_follows_links_only_inside_the_project() {
    use std::os::unix::fs::symlink;

    let (endpoint, heads) = recording();
    let project = uploading(&format!(", endpoint = '{endpoint}'"));
    project
        .remove("f")
        .write("f/v1/a", "")
        .write("../private", "");
    symlink("v1", project.path("f/latest")).unwrap();
    symlink("../../private", project.path("f/out")).unwrap();

    project
        .run("gate")
        .exits(1)
        .says("f/out leads out of the project");

    let config = project.read(".config/gates.toml");
    project.write(".config/gates.toml", config.replace("'f'", "'f/*'"));
    project.run("gate").exits(1).says("f/out leads out");
    assert!(heads.lock().unwrap().is_empty());

    project
        .write(".config/gates.toml", config)
        .remove("f/out")
        .run("gate")
        .passes()
        .says("s3://b/f/latest/a");
}

#[test]
fn an_upload_outlasts_a_busy_server() {
    let tries = AtomicUsize::new(0);
    let endpoint = server::http(move |_| {
        (
            if tries.fetch_add(1, Ordering::Relaxed) < 3 {
                503
            } else {
                200
            },
            Vec::new(),
        )
    });

    uploading(&format!(", endpoint = '{endpoint}'"))
        .run("gate")
        .passes();
}

#[test]
#[ignore = "waits 20 s for a PUT to stall"]
fn a_put_that_stalls_is_tried_again() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    let project = uploading(&format!(", endpoint = '{endpoint}'"));
    let running = project.start("gate");

    let _unanswered = server::accept(&listener);
    server::serve(listener, |_| (200, String::new(), Vec::new()));
    running.finish().passes();
}

#[test]
fn a_bucket_with_object_lock_gets_a_checksum_with_each_put() {
    // The MD5 of nothing.
    let endpoint = server::http(|head| {
        if head.contains("content-md5: 1B2M2Y8AsgTpgAmY7PhCfg==") {
            return (200, Vec::new());
        }

        let refusal = "<Error><Code>InvalidRequest</Code><Message>Content-MD5 OR x-amz-checksum- \
                       HTTP header is required</Message></Error>";
        (400, refusal.into())
    });

    uploading(&format!(", endpoint = '{endpoint}'"))
        .run("gate")
        .passes();

    // As the remote cache writes.
    let cancel = gates_host::cancel::CancelToken::default();
    let meter = gates_host::meter::Meter::new(&cancel, |_| {});
    server::bucket(&endpoint, None)
        .put("key", &mut std::io::empty(), "text/plain", &meter)
        .unwrap();
}

/// Without keys in any variable. The profile's program runs these commands of the helper's.
fn with_credential_process(endpoint: &str, commands: &str) -> Project {
    let upload =
        format!("{{ upload = {{ from = 'f', to = 's3://b/', endpoint = '{endpoint}' }} }}");
    let project = Project::with_steps(&format!("{upload}, 'cat keys'"));
    let profile = format!("[default]\ncredential_process = helper {commands}");
    let keys = r#"{"Version": 1, "AccessKeyId": "first-id", "SecretAccessKey": "made-up-key"}"#;

    project
        .write("f", "")
        .write("keys", keys)
        .write("../user/aws-config", profile);
    project
}

#[test]
fn a_credential_process_gives_masked_keys_and_new_ones_when_they_expire() {
    let endpoint = server::http(|head| {
        if head.contains("Credential=second-id/") {
            return (200, Vec::new());
        }
        (400, "<Error><Code>ExpiredToken</Code></Error>".into())
    });
    let commands = "mark 'was asked' + show keys + replace first second keys";
    let project = with_credential_process(&endpoint, commands);

    project.run("plan").passes();
    assert!(project.marks().is_empty());

    project
        .run("gate -v")
        .passes()
        .says("SecretAccessKey")
        .never_says("made-up-key");
    assert_eq!(project.marks(), ["was asked", "was asked"]);
}

#[test]
fn a_credential_process_that_gives_no_keys_is_named_and_its_output_is_not_shown() {
    let (endpoint, heads) = recording();
    for (commands, reason) in [
        ("show keys + warn log in first + exit 1", "log in first"),
        ("show keys keys", "it must print JSON"),
        ("'open", "a quote in it is not closed"),
    ] {
        with_credential_process(&endpoint, commands)
            .run("gate")
            .exits(1)
            .says("credential_process gave no keys")
            .says(reason)
            .never_says("made-up-key");
    }
    assert!(heads.lock().unwrap().is_empty());
}

#[test]
#[cfg(unix)]
#[ignore = "needs MinIO and openssl"]
fn a_store_is_trusted_through_the_ca_bundle() {
    use crate::support::finish;

    let certificates = Project::empty();
    let new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
    let script = format!(
        "{new} -subj /CN=authority -keyout ca.key -out ca.pem && \
         {new} -subj /CN=store -keyout private.key -out public.crt -CA ca.pem -CAkey ca.key \
         -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    );
    finish(certificates.tool("sh").args(["-c", &script])).passes();

    let minio = server::Minio::with_tls(&certificates.root);
    let upload = format!(
        "from = 'f', to = 's3://cache/', endpoint = '{}'",
        minio.endpoint
    );
    let project = minio.keys(Project::with_steps(&format!(
        "{{ upload = {{ {upload} }} }}"
    )));
    let bundle = certificates.path("ca.pem");

    project
        .write("f", "content")
        .write(
            "../user/aws-config",
            format!("[default]\nca_bundle = {}", bundle.display()),
        )
        .run("gate")
        .passes();

    project
        .env("AWS_CA_BUNDLE", certificates.path("ca.key"))
        .run("gate")
        .exits(1)
        .says("ca.key holds no certificate");
}

#[test]
fn a_proxy_is_used_for_its_own_scheme_and_for_each_redirect() {
    let (proxy, heads) = recording();
    let moved = server::http_with_headers(|_| {
        (
            302,
            "location: http://far.invalid/x\r\n".to_owned(),
            Vec::new(),
        )
    });

    let tool = format!(
        "tools.far = {{ url = '{moved}/x', sha256 = '{}' }}\n",
        "0".repeat(64)
    );
    let project =
        Project::new(&(tool + &gate_of("'far'"))).env("no_proxy", "near.invalid, 10.0.0.0/8");

    project
        .env("https_proxy", "http://127.0.0.1:1")
        .env("http_proxy", proxy)
        .run("gate")
        .exits(3);
    assert!(heads.lock().unwrap()[0].starts_with("CONNECT far.invalid:80"));
}

#[test]
fn a_bucket_and_an_endpoint_may_be_secrets() {
    let endpoint = server::http(|_| (403, Vec::new()));
    let remote =
        "cache.remote = { bucket = '{{ secrets.BUCKET }}', endpoint = '{{ secrets.URL }}' }";
    let project = uploading("")
        .env("BUCKET", "hidden-bucket")
        .env("URL", &endpoint);
    project.config(&format!(
        "{remote}\n{}sources = ['f']",
        gate_of("'echo \"[${BUCKET:-unset}]\"'")
    ));

    project
        .run("gate")
        .passes()
        .says("403")
        .says("[unset]")
        .never_says("hidden-bucket")
        .never_says(&endpoint);

    project
        .env("BUCKET", "")
        .run("gate --force")
        .passes()
        .says("`secrets.BUCKET` is not set");
}

#[test]
#[cfg(unix)]
#[ignore = "needs MinIO and ccache"]
fn each_cell_keeps_its_results_and_objects_under_its_own_prefix() {
    let minio = server::Minio::start();
    let project = minio.keys(Project::new(&format!(
        "matrix.axes.n = [1, 2]\ncache.compiler = 'ccache'\n\
         cache.remote = {{ bucket = 'cache', endpoint = '{}', prefix = 'p{{{{ matrix.n }}}}', write = true }}\n\
         [[gate]]\nname = 'g'\nsources = ['a.c']\noutputs = []\nsteps = ['ccache cc -DN={{{{ cell }}}} -c a.c -o {{{{ tmp }}}}/a.o']\n\
         [[gate]]\nname = 'last'\nonce = true\nsteps = ['true']",
        minio.endpoint
    )));

    project
        .write("a.c", "int a = N;")
        .run("gate")
        .passes()
        .says("0 hits, 2 misses")
        .never_says("warning");

    for kind in ["p1/results/", "p2/results/", "p1/ccache/", "p2/ccache/"] {
        assert_eq!(minio.objects(kind).len(), 1, "{kind}");
    }
}

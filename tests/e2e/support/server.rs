//! Servers on loopback: a scripted HTTP one, and MinIO.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};

use gates_host::s3::{AccessKeys, Bucket};

use gates_host::cancel::CancelToken;
use gates_host::meter::Meter;

use super::{Project, wait_until};

/// Answers each request with the status and the body that `answer` gives for its head. Returns the address.
pub fn http(answer: impl Fn(&str) -> (u16, Vec<u8>) + Send + 'static) -> String {
    http_with_headers(move |head| {
        let (status, body) = answer(head);
        (status, String::new(), body)
    })
}

/// As `http`, with more lines for the answer's head. Each ends with CRLF.
pub fn http_with_headers(
    answer: impl Fn(&str) -> (u16, String, Vec<u8>) + Send + 'static,
) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<String> = BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let (status, headers, body) = answer(&head.join("\n"));
            let _ = write!(
                stream,
                "HTTP/1.1 {status} X\r\n{headers}content-type: text/html\r\ncontent-length: {}\r\nconnection: close\r\n\r\n",
                body.len()
            )
            .and_then(|()| stream.write_all(&body));
        }
    });
    address
}

pub const KEY_ID: &str = "test-key-id";
pub const SECRET_KEY: &str = "test-secret-key";

/// A MinIO server with the bucket `cache`.
pub struct Minio {
    pub endpoint: String,
    child: Child,
    _data: tempfile::TempDir,
}

pub fn bucket(endpoint: &str, token: Option<&str>) -> Bucket {
    Bucket::new(
        "cache".to_owned(),
        Some(endpoint.to_owned()),
        "us-east-1".to_owned(),
        None,
        AccessKeys::new(KEY_ID, SECRET_KEY, token),
    )
}

/// An object's bytes, if it exists.
pub fn download(bucket: &Bucket, key: &str) -> Option<Vec<u8>> {
    let cancel = CancelToken::default();
    let mut bytes = Vec::new();
    let exists = bucket
        .get(key, &mut bytes, &Meter::new(&cancel, |_| {}))
        .unwrap();
    exists.then_some(bytes)
}

impl Minio {
    pub fn start() -> Minio {
        let data = tempfile::tempdir().unwrap();
        std::fs::create_dir(data.path().join("cache")).unwrap();
        let address = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap()
            .to_string();
        let mut command = Command::new("minio");
        command
            .args(["server", "--quiet", "--address", &address])
            .arg(data.path())
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        command.envs([
            ("MINIO_ROOT_USER", KEY_ID),
            ("MINIO_ROOT_PASSWORD", SECRET_KEY),
            ("MINIO_UPDATE", "off"),
            ("MINIO_BROWSER", "off"),
            ("MINIO_CALLHOME_ENABLE", "off"),
        ]);
        let minio = Minio {
            endpoint: format!("http://{address}"),
            child: command.spawn().expect("minio is on PATH"),
            _data: data,
        };
        wait_until("MinIO answers", || {
            minio.bucket().probe("", &CancelToken::default()).is_ok()
        });
        minio
    }

    pub fn bucket(&self) -> Bucket {
        bucket(&self.endpoint, None)
    }

    pub fn keys(&self, project: Project) -> Project {
        project
            .env("AWS_ACCESS_KEY_ID", KEY_ID)
            .env("AWS_SECRET_ACCESS_KEY", SECRET_KEY)
    }

    /// The config's table for this server.
    pub fn table(&self, write: bool) -> String {
        format!(
            "[cache.remote]\nbucket = 'cache'\nendpoint = '{}'\nprefix = 'a b/ü'\nwrite = {write}\n",
            self.endpoint
        )
    }

    pub fn objects(&self, holding: &str) -> Vec<String> {
        self.bucket()
            .list("", &CancelToken::default())
            .unwrap()
            .into_iter()
            .map(|object| object.key)
            .filter(|key| key.contains(holding))
            .collect()
    }

    /// Cuts every such object short.
    pub fn corrupt(&self, holding: &str) {
        let cancel = CancelToken::default();
        for key in self.objects(holding) {
            let bytes = download(&self.bucket(), &key).unwrap();
            let meter = Meter::new(&cancel, |_| {});
            self.bucket()
                .put(
                    &key,
                    &mut &bytes[..bytes.len() - 3],
                    "application/zstd",
                    &meter,
                )
                .unwrap();
        }
    }
}

impl Drop for Minio {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

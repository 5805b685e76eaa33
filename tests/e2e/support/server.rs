//! Servers on loopback: a scripted HTTP one, and MinIO.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use gates_host::cancel::CancelToken;
use gates_host::env::Env;
use gates_host::meter::Meter;
use gates_host::s3::{AccessKeys, Bucket};

use super::{Project, wait_until};

/// Starts a server that answers each request with the status and the body that `answer` gives for
/// the request's head. Returns the server's URL.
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
    serve(listener, answer);
    address
}

/// As `http_with_headers`, for the connections that this listener has yet to accept.
pub fn serve(
    listener: TcpListener,
    answer: impl Fn(&str) -> (u16, String, Vec<u8>) + Send + 'static,
) {
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let (status, headers, body) = answer(&read_head(&stream));

            // The client may hang up before it has the whole answer.
            let _ = respond(&mut stream, status, &headers, &body);
        }
    });
}

/// Waits for the next connection, but not for ever.
#[track_caller]
pub fn accept(listener: &TcpListener) -> TcpStream {
    let mut accepted = None;
    listener.set_nonblocking(true).unwrap();
    wait_until("a client connects", || {
        accepted = listener.accept().ok();
        accepted.is_some()
    });
    listener.set_nonblocking(false).unwrap();

    let (stream, _) = accepted.unwrap();
    stream.set_nonblocking(false).unwrap();
    stream
}

pub fn read_head(stream: &TcpStream) -> String {
    let lines: Vec<String> = BufReader::new(stream)
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect();
    lines.join("\n")
}

pub fn respond(
    stream: &mut TcpStream,
    status: u16,
    headers: &str,
    body: &[u8],
) -> std::io::Result<()> {
    write!(
        stream,
        "HTTP/1.1 {status} X\r\n{headers}content-type: text/html\r\n\
         content-length: {}\r\nconnection: close\r\n\r\n",
        body.len()
    )?;
    stream.write_all(body)
}

pub const KEY_ID: &str = "test-key-id";
pub const SECRET_KEY: &str = "test-secret-key";

impl Project {
    /// Sets the access keys that MinIO takes. A scripted server takes any.
    pub fn with_s3_keys(self) -> Project {
        self.env("AWS_ACCESS_KEY_ID", KEY_ID)
            .env("AWS_SECRET_ACCESS_KEY", SECRET_KEY)
    }
}

/// A MinIO server with the bucket `cache`.
pub struct Minio {
    pub endpoint: String,
    /// What a client needs to trust it.
    env: Env,
    child: Child,
    _data: tempfile::TempDir,
}

/// A client for the bucket `cache` at `endpoint`.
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

/// An address on loopback whose port is free at this moment.
fn free_address() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap().to_string()
}

impl Minio {
    pub fn start() -> Minio {
        Minio::serving(None)
    }

    /// The folder holds `public.crt` and `private.key`, and their authority's `ca.pem`.
    #[cfg(unix)]
    pub fn with_tls(certificates: &Path) -> Minio {
        Minio::serving(Some(certificates))
    }

    fn serving(certificates: Option<&Path>) -> Minio {
        let data = tempfile::tempdir().unwrap();
        std::fs::create_dir(data.path().join("cache")).unwrap();
        let address = free_address();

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

        let mut endpoint = format!("http://{address}");
        let mut env = Env::default();
        if let Some(folder) = certificates {
            command.arg("--certs-dir").arg(folder);
            endpoint = format!("https://{address}");
            env.set("AWS_CA_BUNDLE", folder.join("ca.pem"));
        }

        let minio = Minio {
            endpoint,
            env,
            child: command.spawn().expect("minio is on PATH"),
            _data: data,
        };

        wait_until("MinIO answers", || {
            minio.bucket().probe("", &CancelToken::default()).is_ok()
        });
        minio
    }

    pub fn bucket(&self) -> Bucket {
        bucket(&self.endpoint, None).with_env(self.env.clone())
    }

    /// Gives the project this server's access keys.
    pub fn keys(&self, project: Project) -> Project {
        project.with_s3_keys()
    }

    /// The config's table for this server.
    pub fn table(&self, write: bool) -> String {
        format!(
            "[cache.remote]\n\
             bucket = 'cache'\n\
             endpoint = '{}'\n\
             prefix = 'a b/ü'\n\
             write = {write}\n",
            self.endpoint
        )
    }

    /// The keys of the objects that have `holding` in their key.
    pub fn objects(&self, holding: &str) -> Vec<String> {
        self.bucket()
            .list("", &CancelToken::default())
            .unwrap()
            .into_iter()
            .map(|object| object.key)
            .filter(|key| key.contains(holding))
            .collect()
    }

    /// Cuts three bytes off each object that has `holding` in its key.
    pub fn corrupt(&self, holding: &str) {
        let cancel = CancelToken::default();
        for key in self.objects(holding) {
            let bytes = download(&self.bucket(), &key).unwrap();
            let mut truncated = &bytes[..bytes.len() - 3];

            let meter = Meter::new(&cancel, |_| {});
            self.bucket()
                .put(&key, &mut truncated, "application/zstd", &meter)
                .unwrap();
        }
    }
}

impl Drop for Minio {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

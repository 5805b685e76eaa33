//! sccache: a private server, which is a child of the run and so ends with it however it ends.

use std::fs::File;
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::time::Duration;

use super::launcher::{Statistics, Variables};
use gates_exec::remote::{Remote, Store};
use gates_exec::step::{Context, Failure};
use gates_host::env::Env;
use gates_host::files::At;
use gates_host::process::{Command, Stdio};
use gates_host::s3::Addressing;
use gates_host::store::InUse;
use gates_host::{Os, files};

const START_TIMEOUT: Duration = Duration::from_secs(15);
/// The address of a Unix socket holds 108 bytes.
const LONGEST_SOCKET: usize = 100;

/// Before this there is no way to keep one checkout's objects from another.
const OLDEST: (u64, u64) = (0, 4);
/// An older server ignores the socket's name, and listens on a port that all users share.
const FIRST_WITH_SOCKETS: (u64, u64) = (0, 9);
const FIRST_READ_ONLY: (u64, u64) = (0, 16);

pub(super) struct Sccache {
    client: Command,
    _folder: InUse,
}

enum Address {
    Socket(PathBuf),
    Port(u16),
}

impl Address {
    fn is_listening(&self) -> bool {
        match self {
            Address::Socket(path) => path.exists(),
            Address::Port(port) => TcpStream::connect(("127.0.0.1", *port)).is_ok(),
        }
    }
}

impl Sccache {
    pub fn start(
        context: &Context,
        mut client: Command,
        most_bytes: u64,
        remote: &Remote,
    ) -> Result<(Sccache, Variables), Failure> {
        let version = version_of(context, &client)?;
        if version < OLDEST {
            let (major, minor) = version;
            let (oldest_major, oldest_minor) = OLDEST;
            return Err(Failure::Error(format!(
                "sccache {major}.{minor} is too old; {oldest_major}.{oldest_minor} is needed"
            )));
        }

        // sccache allows one server for a folder, so runs side by side each take the first free one.
        let mut folders =
            (0..).map(|number| context.home.compiler().join(format!("sccache-{number}")));
        let (folder, held) = loop {
            let folder = folders.next().unwrap_or_default();
            if let Some(held) = InUse::try_alone(&folder)? {
                break (folder, held);
            }
        };
        let socket = context
            .scratch
            .path()
            .join(folder.file_name().unwrap_or_default());
        let has_sockets = Os::HERE == Os::Linux && version >= FIRST_WITH_SOCKETS;
        let address = if has_sockets && socket.as_os_str().len() <= LONGEST_SOCKET {
            Address::Socket(socket)
        } else {
            Address::Port(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
        };

        let variables = [
            match &address {
                Address::Socket(path) => ("SCCACHE_SERVER_UDS", files::slashed(path)),
                Address::Port(port) => ("SCCACHE_SERVER_PORT", port.to_string()),
            },
            // An empty one, so that the user's own settings for another server do not apply.
            (
                "SCCACHE_CONF",
                files::slashed(&context.temp_file(".toml", b"")?),
            ),
            ("SCCACHE_DIR", files::slashed(&folder)),
            ("SCCACHE_CACHE_SIZE", format!("{}K", most_bytes >> 10)),
            ("SCCACHE_IDLE_TIMEOUT", "0".to_owned()),
            // An object from another folder would bring that folder's paths, and with MSVC its list of headers.
            (
                "SCCACHE_C_CUSTOM_CACHE_BUSTER",
                files::slashed(context.root()),
            ),
            // Its direct mode misses a new header that shadows another.
            ("SCCACHE_DIRECT", "false".to_owned()),
        ];
        if context.scope.config.cache.across_checkouts {
            context
                .events
                .warn("`across-checkouts` is left off, since sccache would compile another checkout's paths in");
        }

        let mut all = inherited_to_blank(&client.env);
        all.extend(variables.map(|(name, value)| (name.to_owned(), value)));
        for (name, value) in &all {
            client.env.set_or_remove(name, value);
        }

        if !serve_with_store(context, &client, version, &address, remote) {
            serve(context, client.clone(), &address)?;
        }

        Ok((
            Sccache {
                client,
                _folder: held,
            },
            all,
        ))
    }

    pub fn forget_statistics(&self, context: &Context) -> Result<(), Failure> {
        context
            .collect(&self.client.clone().arg("--zero-stats"))
            .map(drop)
    }

    pub fn stop(&self, context: &Context) -> Result<Statistics, Failure> {
        let (_, said) = context.collect(
            &self
                .client
                .clone()
                .args(["--show-stats", "--stats-format=json"]),
        )?;
        context.collect(&self.client.clone().arg("--stop-server"))?;
        let all: serde_json::Value = serde_json::from_slice(&said)
            .map_err(|_| Failure::Error("sccache gave no statistics".to_owned()))?;

        // nvcc's inner stages are counted as languages of their own.
        let count = |counter: &str| {
            let by_language = all["stats"][counter]["counts"]
                .as_object()
                .into_iter()
                .flatten();
            by_language
                .filter(|(language, _)| {
                    !["PTX", "CUBIN", "CUDA (Device code)"].contains(&language.as_str())
                })
                .filter_map(|(_, count)| count.as_u64())
                .sum()
        };

        Ok(Statistics {
            hits: count("cache_hits"),
            misses: count("cache_misses"),
            uncacheable: ["requests_not_cacheable", "compile_fails"]
                .iter()
                .filter_map(|name| all["stats"][name].as_u64())
                .sum(),
        })
    }
}

/// Major and minor.
fn version_of(context: &Context, client: &Command) -> Result<(u64, u64), Failure> {
    let answer = client
        .clone()
        .arg("--version")
        .run(&context.owner.with_timeout(START_TIMEOUT), Stdio::ANSWER)?;
    match gates_toolchain::parse_version(&String::from_utf8_lossy(&answer.stdout)) {
        Some(version) => Ok((version.major, version.minor)),
        None => Err(Failure::Error(
            "sccache does not say its version".to_owned(),
        )),
    }
}

/// For steps too. An inherited setting could name somebody else's server, and with cargo's incremental builds
/// switched on by a variable, sccache refuses even C++.
fn inherited_to_blank(env: &Env) -> Variables {
    let mut blanked = Variables::new();
    for (name, value) in env.iter() {
        let Some(name) = name.to_str() else { continue };
        let is_in_the_way = match name {
            "CARGO_INCREMENTAL" | "CARGO_BUILD_INCREMENTAL" => value != "0",
            _ => name.starts_with("SCCACHE_") && !name.ends_with("_LOG"),
        };

        if is_in_the_way {
            blanked.push((name.to_owned(), String::new()));
        }
    }
    blanked
}

/// Says whether a server now runs that uses the remote store.
fn serve_with_store(
    context: &Context,
    client: &Command,
    version: (u64, u64),
    address: &Address,
    remote: &Remote,
) -> bool {
    let Some(store) = remote.store(context.cancel()) else {
        return false;
    };

    let served = with_store(client.clone(), version, store)
        .and_then(|server| serve(context, server, address));
    if let Err(failure) = &served {
        remote.give_up(failure, context.cancel());
    }
    served.is_ok()
}

/// The keys go into the server's environment alone: not to steps, and not to disk.
fn with_store(mut server: Command, version: (u64, u64), store: &Store) -> Result<Command, Failure> {
    if !store.writable && version < FIRST_READ_ONLY {
        return Err(Failure::Error(
            "sccache before 0.16 cannot be told only to read".to_owned(),
        ));
    }

    let bucket = &store.bucket;
    let settings = [
        ("SCCACHE_BUCKET", bucket.name.as_str()),
        ("SCCACHE_ENDPOINT", &bucket.endpoint()),
        ("SCCACHE_REGION", bucket.region()),
        ("SCCACHE_S3_KEY_PREFIX", &format!("{}sccache", store.prefix)),
        (
            "SCCACHE_S3_USE_SSL",
            if bucket.endpoint().starts_with("https:") {
                "true"
            } else {
                "false"
            },
        ),
        (
            "SCCACHE_S3_ENABLE_VIRTUAL_HOST_STYLE",
            if bucket.addressing == Addressing::VirtualHost {
                "true"
            } else {
                ""
            },
        ),
        (
            "SCCACHE_S3_RW_MODE",
            if store.writable {
                "READ_WRITE"
            } else {
                "READ_ONLY"
            },
        ),
        ("AWS_ACCESS_KEY_ID", &bucket.keys.id),
        ("AWS_SECRET_ACCESS_KEY", &bucket.keys.secret),
        (
            "AWS_SESSION_TOKEN",
            bucket.keys.token.as_deref().unwrap_or_default(),
        ),
        ("AWS_EC2_METADATA_DISABLED", "true"),
    ];
    for (name, value) in settings {
        server.env.set_or_remove(name, value);
    }
    Ok(server)
}

fn serve(context: &Context, mut server: Command, address: &Address) -> Result<(), Failure> {
    // Its own file, never a pipe that a build or the caller waits on.
    let log = context.temp_file(".log", b"")?;
    let open = || File::options().append(true).open(&log).at("write", &log);
    server.dir = context.scratch.path().to_owned();
    let server = server
        .env("SCCACHE_START_SERVER", "1")
        .env("SCCACHE_NO_DAEMON", "1");

    // An owner of its own, so that it outlives this work and ends with the run.
    let owner = context.owner.with_timeout(START_TIMEOUT);
    let child = server.spawn(
        &owner,
        Stdio::Files {
            stdin: None,
            stdout: open()?,
            stderr: open()?,
        },
    )?;
    while !address.is_listening() {
        if !matches!(child.poll(), Ok(None)) {
            owner.end();
            let said = std::fs::read_to_string(&log).unwrap_or_default();
            let reason = said
                .lines()
                .find(|line| !line.trim().is_empty())
                .unwrap_or("it said nothing");
            return Err(Failure::Error(format!(
                "sccache's server did not start: {reason}"
            )));
        }
    }
    Ok(())
}

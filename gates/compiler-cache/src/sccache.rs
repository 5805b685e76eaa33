//! sccache: a private server, which is a child of the run and so ends however the run ends.

use std::collections::BTreeMap;
use std::fs::File;
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, io};

use gates_exec::remote::{Remote, Store};
use gates_exec::step::{Context, Failure};
use gates_host::env::Env;
use gates_host::files::{self, At};
use gates_host::process::{Command, Owner, Server, Stdio};
use gates_host::s3::Addressing;
use gates_host::store::InUse;
use gates_host::{Os, text};
use serde_json::Value;
use tracing::debug;

use crate::cluster::Cluster;
use crate::statistics::Statistics;
use crate::variables::{self, Variables, set, unset};

const START_TIMEOUT: Duration = Duration::from_secs(15);
const STOP_TIMEOUT: Duration = Duration::from_secs(1);
/// The address of a Unix socket holds 108 bytes.
const LONGEST_SOCKET: usize = 100;
/// sccache counts nvcc's inner stages as languages of their own.
const STAGES_OF_NVCC: [&str; 3] = ["PTX", "CUBIN", "CUDA (Device code)"];

/// Before this there is no way to keep one checkout's objects from another.
const OLDEST: Release = Release { major: 0, minor: 4 };
/// An older server ignores the socket's name, and listens on a port that all users share.
const FIRST_WITH_SOCKETS: Release = Release { major: 0, minor: 9 };
const FIRST_WITH_NVCC_PASSES: Release = Release { major: 0, minor: 9 };
const FIRST_READ_ONLY: Release = Release {
    major: 0,
    minor: 16,
};

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
struct Release {
    major: u64,
    minor: u64,
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

#[derive(Debug, thiserror::Error)]
enum SccacheError {
    #[error("sccache does not say its version")]
    NoVersion,
    #[error("sccache {0} is too old; {OLDEST} is needed")]
    TooOld(Release),
    #[error("sccache before {FIRST_READ_ONLY} cannot be told only to read")]
    CannotBeReadOnly,
    /// With the first line of the server's log.
    #[error("sccache's server did not start: {}", .0.as_deref().unwrap_or("it said nothing"))]
    ServerExited(Option<String>),
    #[error("sccache gave no statistics")]
    NoStatistics(#[source] serde_json::Error),
}

impl From<SccacheError> for Failure {
    fn from(error: SccacheError) -> Failure {
        Failure::error(error)
    }
}

/// A running server.
pub(crate) struct Sccache {
    /// The program, with the variables that lead it to this server.
    client: Command,
    server: Server,
    has_cluster: bool,
    _folders: Vec<InUse>,
}

impl Sccache {
    /// Starts the server, and returns the variables that lead steps to it.
    pub fn start(
        context: &Context,
        mut client: Command,
        most_bytes: u64,
        remote: &Remote,
        cluster: Option<&Cluster>,
    ) -> Result<(Sccache, Variables), Failure> {
        let release = release_of(context.owner, &client)?;
        if release < OLDEST {
            return Err(SccacheError::TooOld(release).into());
        }

        let (name, in_use) = take_free_folder(&context.home.compiler(), "sccache")?;
        let folder = context.home.compiler().join(&name);
        let address = Address::choose(context.scratch.path().join(&name), release)?;
        debug!("sccache {release} keeps its files in {}", folder.display());

        let mut variables = inherited_to_unset(&client.env);
        variables.push(address.variable());
        variables.extend(settings(context, &folder, most_bytes)?);
        variables::apply(&variables, &mut client.env);

        if context.scope.config.cache.across_checkouts {
            context.events.warn(
                "`across-checkouts` is left off, since sccache would compile another checkout's \
                 paths in",
            );
        }

        // The token is in a file that only the server is told of, and only until that has started.
        let mut folders = vec![in_use];
        let mut command = client.clone();
        let mut file_with_token = None;
        if let Some(cluster) = cluster {
            let (name, in_use) = take_free_folder(&context.home.compiler(), "sccache-dist")?;
            let settings = cluster.settings(&context.home.compiler().join(name));
            let file = context.temp_file(".toml", settings.as_bytes())?;

            command.env.set("SCCACHE_CONF", &file);
            folders.push(in_use);
            file_with_token = Some(file);
        }

        let served = match serve_with_store(context, &command, release, &address, remote) {
            Some(server) => Ok(server),
            None => {
                debug!("sccache runs without a remote store");
                serve(context, command, &address)
            }
        };
        if let Some(file) = file_with_token {
            files::remove(&file)?;
        }

        let sccache = Sccache {
            client,
            server: served?,
            has_cluster: cluster.is_some(),
            _folders: folders,
        };
        Ok((sccache, variables))
    }

    pub fn forget_statistics(&self, context: &Context) -> Result<(), Failure> {
        context.collect(&self.client.clone().arg("--zero-stats"))?;
        Ok(())
    }

    /// Stops the server, and returns what it did.
    pub fn stop(&self, context: &Context) -> Result<Statistics, Failure> {
        let show = self.client.clone().arg("--show-stats");
        let (_, output) = context.collect(&show.arg("--stats-format=json"))?;
        context.collect(&self.client.clone().arg("--stop-server"))?;

        let report: Value = serde_json::from_slice(&output).map_err(SccacheError::NoStatistics)?;
        let counters = &report["stats"];
        let uncacheable = ["requests_not_cacheable", "compile_fails"]
            .iter()
            .filter_map(|name| counters[name].as_u64())
            .sum();

        Ok(Statistics {
            hits: sum_of_languages(&counters["cache_hits"]),
            misses: sum_of_languages(&counters["cache_misses"]),
            uncacheable,
            refusals: by_name(&counters["not_cached"]),
            sent: self
                .has_cluster
                .then(|| by_name(&counters["dist_compiles"]).values().sum()),
            not_sent: counters["dist_errors"].as_u64().unwrap_or(0),
            ..Statistics::default()
        })
    }

    /// The memory of the largest compiler that the server has run. Ask after `stop`.
    pub fn largest_compile(&self) -> io::Result<Option<u64>> {
        self.server.largest_process(STOP_TIMEOUT)
    }
}

fn by_name(counter: &Value) -> BTreeMap<String, u64> {
    let reasons = counter.as_object().into_iter().flatten();
    reasons
        .filter_map(|(reason, count)| Some((reason.clone(), count.as_u64()?)))
        .collect()
}

fn sum_of_languages(counter: &Value) -> u64 {
    let Some(by_language) = counter["counts"].as_object() else {
        return 0;
    };

    by_language
        .iter()
        .filter(|(language, _)| !STAGES_OF_NVCC.contains(&language.as_str()))
        .filter_map(|(_, count)| count.as_u64())
        .sum()
}

/// Where the server listens.
enum Address {
    Socket(PathBuf),
    Port(u16),
}

impl Address {
    /// The socket if it can be used, and else a free port.
    fn choose(socket: PathBuf, release: Release) -> io::Result<Address> {
        let has_sockets = Os::HERE == Os::Linux && release >= FIRST_WITH_SOCKETS;
        if has_sockets && socket.as_os_str().len() <= LONGEST_SOCKET {
            return Ok(Address::Socket(socket));
        }

        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        if has_sockets {
            debug!("sccache listens on port {port}, since a socket's path would be too long");
        } else {
            debug!("sccache listens on port {port}, since this one has no sockets");
        }
        Ok(Address::Port(port))
    }

    fn variable(&self) -> (String, String) {
        match self {
            Address::Socket(path) => set("SCCACHE_SERVER_UDS", files::slashed(path)),
            Address::Port(port) => set("SCCACHE_SERVER_PORT", port.to_string()),
        }
    }

    fn is_listening(&self) -> bool {
        match self {
            Address::Socket(path) => path.exists(),
            Address::Port(port) => TcpStream::connect(("127.0.0.1", *port)).is_ok(),
        }
    }
}

/// Whether this sccache runs nvcc's passes one by one.
pub(crate) fn knows_nvcc(client: Command) -> bool {
    release_of(&Owner::standalone(), &client).is_ok_and(|release| release >= FIRST_WITH_NVCC_PASSES)
}

fn release_of(owner: &Owner, client: &Command) -> Result<Release, Failure> {
    let owner = owner.with_timeout(START_TIMEOUT);
    let output = client.clone().arg("--version").run(&owner, Stdio::ANSWER)?;

    let answer = String::from_utf8_lossy(&output.stdout);
    let version = gates_toolchain::parse_version(&answer).ok_or(SccacheError::NoVersion)?;
    Ok(Release {
        major: version.major,
        minor: version.minor,
    })
}

/// Reserves a folder in `parent`, and returns its name. sccache allows one server for a folder, so
/// runs side by side each take the first free one.
fn take_free_folder(parent: &Path, kind: &str) -> io::Result<(String, InUse)> {
    let mut number = 0;
    loop {
        let name = format!("{kind}-{number}");
        if let Some(in_use) = InUse::try_alone(&parent.join(&name))? {
            return Ok((name, in_use));
        }

        debug!("another run is using {name}");
        number += 1;
    }
}

fn settings(context: &Context, folder: &Path, most_bytes: u64) -> io::Result<Variables> {
    // The file is empty, so that the user's own settings for another server do not apply.
    let settings_file = context.temp_file(".toml", b"")?;
    let checkout = files::slashed(context.root());

    Ok(vec![
        set("SCCACHE_CONF", files::slashed(&settings_file)),
        set("SCCACHE_DIR", files::slashed(folder)),
        set("SCCACHE_CACHE_SIZE", format!("{}K", most_bytes >> 10)),
        set("SCCACHE_IDLE_TIMEOUT", "0"),
        // An object from another checkout would bring that checkout's paths, and with MSVC its
        // list of headers.
        set("SCCACHE_C_CUSTOM_CACHE_BUSTER", checkout),
        // The direct mode misses a new header that shadows another.
        set("SCCACHE_DIRECT", "false"),
    ])
}

/// The caller's variables that neither the server nor steps may see.
fn inherited_to_unset(env: &Env) -> Variables {
    let mut variables = Variables::new();
    for (name, value) in env.iter() {
        let Some(name) = name.to_str() else { continue };
        let is_in_the_way = match name {
            // With cargo's incremental builds switched on by a variable, sccache refuses even C++.
            "CARGO_INCREMENTAL" | "CARGO_BUILD_INCREMENTAL" => value != "0",
            // A setting could name somebody else's server.
            _ => name.starts_with("SCCACHE_") && !name.ends_with("_LOG"),
        };

        if is_in_the_way {
            debug!("the inherited {name} is unset for sccache and for steps");
            variables.push(unset(name));
        }
    }
    variables
}

/// Starts a server that uses the remote store. `None` if there is none, or that fails.
fn serve_with_store(
    context: &Context,
    client: &Command,
    release: Release,
    address: &Address,
    remote: &Remote,
) -> Option<Server> {
    let store = remote.store(context.cancel())?;

    let served = if store.writable || release >= FIRST_READ_ONLY {
        with_store(context, client.clone(), store)
            .and_then(|server| serve(context, server, address))
    } else {
        Err(SccacheError::CannotBeReadOnly.into())
    };

    if let Err(failure) = &served {
        remote.give_up(failure, context.cancel());
    }
    served.ok()
}

/// The store's keys go into the server's environment alone: not to steps, and not to disk.
fn with_store(context: &Context, mut server: Command, store: &Store) -> Result<Command, Failure> {
    // sccache would fill the gaps from the user's own variables and profile: a session token, a
    // role to assume, a file with an identity.
    let no_profiles = files::slashed(&context.temp_file(".ini", b"")?);
    for (name, _) in server.env.clone().iter() {
        if let Some(name) = name.to_str().filter(|name| name.starts_with("AWS_")) {
            server.env.remove(name);
        }
    }

    let bucket = &store.bucket;
    let endpoint = bucket.endpoint();
    let uses_tls = endpoint.starts_with("https:");
    let mode = if store.writable {
        "READ_WRITE"
    } else {
        "READ_ONLY"
    };

    let variables = [
        set("SCCACHE_BUCKET", bucket.name.as_str()),
        set("SCCACHE_ENDPOINT", endpoint),
        set("SCCACHE_REGION", bucket.region()),
        set("SCCACHE_S3_KEY_PREFIX", format!("{}sccache", store.prefix)),
        set("SCCACHE_S3_USE_SSL", uses_tls.to_string()),
        if bucket.addressing == Addressing::VirtualHost {
            set("SCCACHE_S3_ENABLE_VIRTUAL_HOST_STYLE", "true")
        } else {
            unset("SCCACHE_S3_ENABLE_VIRTUAL_HOST_STYLE")
        },
        set("SCCACHE_S3_RW_MODE", mode),
        set("AWS_ACCESS_KEY_ID", &bucket.keys.id),
        set("AWS_SECRET_ACCESS_KEY", &bucket.keys.secret),
        match &bucket.keys.token {
            Some(token) => set("AWS_SESSION_TOKEN", token),
            None => unset("AWS_SESSION_TOKEN"),
        },
        set("AWS_CONFIG_FILE", &no_profiles),
        set("AWS_SHARED_CREDENTIALS_FILE", &no_profiles),
        set("AWS_EC2_METADATA_DISABLED", "true"),
    ];

    variables::apply(&variables, &mut server.env);

    // sccache does not read AWS_CA_BUNDLE.
    if let Some(bundle) = bucket.ca_bundle() {
        server.env.set("SSL_CERT_FILE", bundle);
    }
    Ok(server)
}

/// Starts the server, and waits until it listens.
fn serve(context: &Context, mut server: Command, address: &Address) -> Result<Server, Failure> {
    // The server writes to a file, and never to a pipe that a build or the caller waits on.
    let log = context.temp_file(".log", b"")?;
    let stdio = Stdio::Files {
        stdin: None,
        stdout: open_to_append(&log)?,
        stderr: open_to_append(&log)?,
    };

    server.dir = context.scratch.path().to_owned();
    let server = server
        .env("SCCACHE_START_SERVER", "1")
        .env("SCCACHE_NO_DAEMON", "1");

    // With an owner of its own, the server outlives this step and ends with the run.
    let owner = context.owner.with_timeout(START_TIMEOUT);
    let child = server.spawn(&owner, stdio)?;

    while !address.is_listening() {
        let is_running = matches!(child.poll(), Ok(None));
        if !is_running {
            owner.end();
            return Err(SccacheError::ServerExited(first_line_of(&log)).into());
        }
    }
    Ok(child.into_server())
}

fn open_to_append(log: &Path) -> io::Result<File> {
    File::options().append(true).open(log).at("write", log)
}

fn first_line_of(log: &Path) -> Option<String> {
    let text = text::read(log)
        .inspect_err(|error| debug!("sccache's reason is lost: {error}"))
        .ok()?;

    let line = text.lines().find(|line| !line.trim().is_empty())?;
    Some(line.to_owned())
}

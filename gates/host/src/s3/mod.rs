//! A small, synchronous S3 client. Objects move in parts, so memory is bounded and a retry is
//! cheap.

mod credential_process;
mod error;
mod keys;
mod profile;
mod refusal;
mod request;
mod retry;
mod sign;
mod upload;
mod xml;

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use roxmltree::Node;
use ureq::http::Method;

pub use self::credential_process::CredentialProcess;
pub use self::keys::{AccessKeys, KEY_VARIABLES};
pub use self::profile::Profile;
use self::request::{PART_BYTES, Request, Response};
use crate::cancel::CancelToken;
use crate::env::Env;
use crate::http::{REQUESTS_AT_ONCE, header};
use crate::meter::Meter;
use crate::threads;

/// For the first request, which decides whether the store is used at all.
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);

/// Each of these holds several parts in memory.
const LARGE_OBJECTS_AT_ONCE: usize = 3;
const LARGEST_SMALL_OBJECT: u64 = 2 << 20;

/// The regions outside `amazonaws.com`, by the start of their names.
const OTHER_DOMAINS: [(&str, &str); 6] = [
    ("cn-", "amazonaws.com.cn"),
    ("eusc-", "amazonaws.eu"),
    ("eu-isoe-", "cloud.adc-e.uk"),
    ("us-iso-", "c2s.ic.gov"),
    ("us-isob-", "sc2s.sgov.gov"),
    ("us-isof-", "csp.hci.ic.gov"),
];

/// Gives new keys in the place of expired ones.
type Renewal = Box<dyn Fn() -> io::Result<AccessKeys> + Send + Sync>;

/// Where the bucket's name goes in an address.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Addressing {
    Path,
    VirtualHost,
}

/// One bucket, with the keys for it. Nothing is sent until a method asks for something.
pub struct Bucket {
    pub name: String,
    /// `scheme://host[:port]`, without the bucket. `None` for Amazon, whose hosts go by region.
    endpoint: Option<String>,
    region: String,
    /// The region that the server has named in a refusal.
    true_region: OnceLock<String>,
    pub addressing: Addressing,
    pub keys: AccessKeys,
    renewal: Option<Renewal>,
    /// Once `keys` have expired, requests are signed with these.
    renewed_keys: Mutex<Option<AccessKeys>>,
    /// The requests that wait for new keys do not each ask again.
    has_failed_to_renew: AtomicBool,
    /// Whether each PUT has a `Content-MD5`.
    sends_checksums: AtomicBool,
    /// For the proxy and the certificates.
    env: Env,
    agent: OnceLock<ureq::Agent>,
}

/// An entry of a bucket's listing.
pub struct Object {
    pub key: String,
    pub size: u64,
}

/// With a scheme, and without a slash at the end.
fn normalized_endpoint(written: &str) -> String {
    let trimmed = written.trim();
    match trimmed.split_once("://") {
        Some((scheme, rest)) => format!("{scheme}://{}", rest.trim_end_matches('/')),
        None => format!("https://{}", trimmed.trim_end_matches('/')),
    }
}

impl Bucket {
    /// Without an `endpoint`, the bucket is Amazon's.
    pub fn new(
        name: String,
        endpoint: Option<String>,
        region: String,
        addressing: Option<Addressing>,
        keys: AccessKeys,
    ) -> Bucket {
        // A name with a dot does not fit Amazon's wildcard certificate.
        let usual = if endpoint.is_none() && !name.contains('.') {
            Addressing::VirtualHost
        } else {
            Addressing::Path
        };

        Bucket {
            name,
            endpoint: endpoint.as_deref().map(normalized_endpoint),
            region,
            true_region: OnceLock::new(),
            addressing: addressing.unwrap_or(usual),
            keys,
            renewal: None,
            renewed_keys: Mutex::default(),
            has_failed_to_renew: AtomicBool::new(false),
            sends_checksums: AtomicBool::new(false),
            env: Env::default(),
            agent: OnceLock::new(),
        }
    }

    /// Makes requests use the proxy and the certificates that these variables name.
    pub fn with_env(self, env: Env) -> Bucket {
        Bucket { env, ..self }
    }

    /// `renew` is asked for new keys when the server says that they have expired.
    pub fn with_renewal(
        self,
        renew: impl Fn() -> io::Result<AccessKeys> + Send + Sync + 'static,
    ) -> Bucket {
        Bucket {
            renewal: Some(Box::new(renew)),
            ..self
        }
    }

    /// Gives each later PUT the checksum that a bucket with Object Lock demands. MD5 is slower than
    /// a store nearby, so without this call it is sent only once the server has refused a PUT.
    pub fn send_checksums(&self) {
        self.sends_checksums.store(true, Ordering::Relaxed);
    }

    /// The file of certificates that are trusted for this bucket, beside the system's.
    pub fn ca_bundle(&self) -> Option<PathBuf> {
        Profile::of(&self.env).ca_bundle()
    }

    /// The configured region, until the server names another.
    pub fn region(&self) -> &str {
        self.true_region.get().unwrap_or(&self.region)
    }

    /// The server's address, without the bucket.
    pub fn endpoint(&self) -> String {
        match &self.endpoint {
            Some(endpoint) => endpoint.clone(),
            None => amazons_endpoint(self.region()),
        }
    }

    /// Checks that the endpoint, the bucket and the keys are good.
    pub fn probe(&self, prefix: &str, cancel: &CancelToken) -> io::Result<()> {
        let request = listing(prefix)
            .query("max-keys", "1")
            .timeout(PROBE_TIMEOUT);
        let answer = self.require(&request, cancel)?;
        Ok(xml::with_root(answer.body(), |_| ())?)
    }

    /// All objects whose keys start with `prefix`.
    pub fn list(&self, prefix: &str, cancel: &CancelToken) -> io::Result<Vec<Object>> {
        let mut objects = Vec::new();
        let mut next_page: Option<String> = None;
        loop {
            let mut request = listing(prefix);
            if let Some(token) = &next_page {
                request = request.query("continuation-token", token);
            }

            let answer = self.require(&request, cancel)?;
            next_page = xml::with_root(answer.body(), |root| {
                objects.extend(root.children().filter_map(listed_object));
                xml::text_of(root, "NextContinuationToken")
            })?;
            if next_page.is_none() {
                return Ok(objects);
            }
        }
    }

    /// Writes an object's content to `out`. False when there is no such object.
    pub fn get(&self, key: &str, out: &mut dyn Write, meter: &Meter) -> io::Result<bool> {
        let mut done = 0;
        let mut tag: Option<String> = None;
        loop {
            let range = format!("bytes={done}-{}", done + PART_BYTES - 1);
            let mut request = Request::new(Method::GET, key).header("range", range);

            // With its tag, an object that is replaced meanwhile is an error and not a mixture.
            if let Some(tag) = tag {
                request = request.header("if-match", tag);
            }

            let Some(part) = self.send(&request, meter.cancel)? else {
                return Ok(false);
            };

            let length = part.body().len() as u64;
            out.write_all(part.body())?;
            meter.advance(length)?;
            done += length;

            // A server that ignores the range sends the whole object, and states no size.
            if length == 0 || whole_size(&part).is_none_or(|size| done >= size) {
                return Ok(true);
            }
            tag = header(&part, "etag").map(str::to_owned);
        }
    }

    /// Whether there is such an object.
    pub fn has(&self, key: &str, cancel: &CancelToken) -> io::Result<bool> {
        // The answer to a HEAD has no body, and so would not say why it refuses.
        let request = Request::new(Method::GET, key).header("range", "bytes=0-0");
        Ok(self.send(&request, cancel)?.is_some())
    }

    /// Removes an object. A missing one is no error.
    pub fn delete(&self, key: &str, cancel: &CancelToken) -> io::Result<()> {
        self.send(&Request::new(Method::DELETE, key), cancel)?;
        Ok(())
    }
}

/// Does `transfer` for several objects at once. None is started after an error.
pub fn overlapped<T: Sync>(
    objects: &[T],
    size_of: impl Fn(&T) -> u64,
    transfer: impl Fn(&T) -> io::Result<()> + Sync,
) -> io::Result<()> {
    let (small, large): (Vec<&T>, Vec<&T>) = objects
        .iter()
        .partition(|object| size_of(object) <= LARGEST_SMALL_OBJECT);

    threads::try_each_on(REQUESTS_AT_ONCE, &small, |object| transfer(object))?;
    threads::try_each_on(LARGE_OBJECTS_AT_ONCE, &large, |object| transfer(object))
}

fn amazons_endpoint(region: &str) -> String {
    let other = OTHER_DOMAINS
        .iter()
        .find(|(start, _)| region.starts_with(start));
    let domain = other.map_or("amazonaws.com", |(_, domain)| domain);
    format!("https://s3.{region}.{domain}")
}

fn listing(prefix: &str) -> Request<'_> {
    Request::new(Method::GET, "")
        .query("list-type", "2")
        .query("prefix", prefix)
}

/// `None` for an element of a listing that is no object.
fn listed_object(element: Node) -> Option<Object> {
    if element.tag_name().name() != "Contents" {
        return None;
    }

    let size = xml::text_of(element, "Size").and_then(|size| size.parse().ok());
    Some(Object {
        key: xml::text_of(element, "Key")?,
        size: size.unwrap_or(0),
    })
}

/// The size of the object that this is a part of.
fn whole_size(part: &Response) -> Option<u64> {
    header(part, "content-range")?
        .rsplit('/')
        .next()?
        .parse()
        .ok()
}

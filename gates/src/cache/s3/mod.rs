//! A small, synchronous S3 client. Objects move in parts, so memory is bounded and a retry is cheap.

mod keys;
mod sign;

use std::io::{self, Read, Write};
use std::time::Duration;

pub use keys::Keys;
pub use sign::encode;
use ureq::http;

use crate::config::{Access, Addressing};
use crate::host::{self, time};
use crate::plan::Scope;

/// Above S3's smallest part of 5 MiB. With its 10,000 parts, an object may have 160 GiB.
const PART_BYTES: u64 = 16 << 20;
const TRIES: u32 = 3;
/// For the first request, which decides whether the store is used at all.
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);

/// Told of each part's size. An error from it stops the transfer.
pub type Progress<'a> = &'a dyn Fn(u64) -> io::Result<()>;

pub struct Bucket {
    pub name: String,
    /// `scheme://host[:port]`, without the bucket.
    pub endpoint: String,
    pub region: String,
    pub addressing: Addressing,
    pub keys: Keys,
    agent: ureq::Agent,
}

pub struct Object {
    pub key: String,
    pub size: u64,
}

#[derive(Default)]
struct Call<'a> {
    method: &'a str,
    key: &'a str,
    query: Vec<(&'a str, &'a str)>,
    headers: Vec<(&'static str, String)>,
    body: &'a [u8],
    is_probe: bool,
}

/// The text of the first element of each of these names, from one XML element.
fn texts<const N: usize>(node: roxmltree::Node, names: [&str; N]) -> [String; N] {
    names.map(|name| {
        node.descendants()
            .find(|child| child.tag_name().name() == name)
            .and_then(|child| child.text())
            .unwrap_or_default()
            .to_owned()
    })
}

fn with_xml<T>(body: &[u8], read: impl FnOnce(roxmltree::Node) -> T) -> io::Result<T> {
    let text = String::from_utf8_lossy(body);
    Ok(read(
        roxmltree::Document::parse(text.trim_start())
            .map_err(|_| io::Error::other("the answer is not an S3 server's"))?
            .root_element(),
    ))
}

impl Bucket {
    pub fn new(
        name: String,
        endpoint: Option<String>,
        region: String,
        addressing: Option<Addressing>,
        keys: Keys,
    ) -> Bucket {
        // A name with a dot does not fit Amazon's wildcard certificate.
        let usual = if endpoint.is_none() && !name.contains('.') { Addressing::VirtualHost } else { Addressing::Path };
        let endpoint = endpoint.unwrap_or_else(|| format!("s3.{region}.amazonaws.com"));
        let endpoint = format!(
            "{}{}",
            if endpoint.contains("://") { "" } else { "https://" },
            endpoint.trim().trim_end_matches('/')
        );
        Bucket {
            agent: host::http::agent(&endpoint, false),
            name,
            endpoint,
            region,
            addressing: addressing.unwrap_or(usual),
            keys,
        }
    }

    /// The error says what is missing.
    pub fn configured(scope: &Scope, name: String, access: Access) -> Result<Bucket, String> {
        let text = |key| scope.optional_text(key).map_err(|fault| fault.problem.message);
        let region = text(access.region)?.or_else(|| {
            ["AWS_REGION", "AWS_DEFAULT_REGION"].iter().find_map(|name| scope.env.text(name)).map(str::to_owned)
        });
        let endpoint = text(access.endpoint)?;
        // An endpoint that came out empty must not mean Amazon, who would then be sent the keys' id.
        if endpoint.as_ref().is_some_and(|endpoint| endpoint.trim().is_empty()) {
            return Err("its `endpoint` came out empty".to_owned());
        }
        Ok(Bucket::new(
            name,
            endpoint,
            region.unwrap_or_else(|| "us-east-1".to_owned()),
            access.addressing,
            Keys::find(scope, access.credentials)?,
        ))
    }

    /// The scheme, the host and the encoded path of an object.
    fn locate(&self, key: &str) -> (&str, String, String) {
        let (scheme, rest) = self.endpoint.split_once("://").unwrap_or_default();
        let (host, base) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        match self.addressing {
            Addressing::Path => {
                (scheme, host.to_owned(), format!("{base}/{}/{}", encode(&self.name, false), encode(key, true)))
            }
            Addressing::VirtualHost => {
                (scheme, format!("{}.{host}", self.name), format!("{base}/{}", encode(key, true)))
            }
        }
    }

    fn send(&self, call: &Call) -> Result<http::Response<Vec<u8>>, ureq::Error> {
        let (scheme, host, path) = self.locate(call.key);
        let mut query: Vec<String> =
            call.query.iter().map(|(name, value)| format!("{name}={}", encode(value, false))).collect();
        query.sort();
        let query = query.join("&");
        let url = format!("{scheme}://{host}{path}{}{query}", if query.is_empty() { "" } else { "?" });
        let (now, headers) = (time::since_epoch(), call.headers.iter().cloned().chain([("host", host)]).collect());
        let seconds = now.as_secs() % 86_400;
        let stamp = format!(
            "{}T{:02}{:02}{:02}Z",
            time::utc_date(now).replace('-', ""),
            seconds / 3600,
            seconds / 60 % 60,
            seconds % 60
        );
        let headers = sign::signed(
            sign::Request { method: call.method, path: &path, query: &query, headers, body: call.body },
            &self.keys,
            &self.region,
            &stamp,
        );
        let request = headers
            .into_iter()
            .fold(http::Request::builder().method(call.method).uri(url), |request, (name, value)| {
                request.header(name, value)
            });
        let timeout = Some(if call.is_probe { PROBE_TIMEOUT } else { REQUEST_TIMEOUT });
        let (parts, body) = match call.method {
            "GET" | "DELETE" => {
                self.agent.run(self.agent.configure_request(request.body(())?).timeout_global(timeout).build())
            }
            _ => self.agent.run(self.agent.configure_request(request.body(call.body)?).timeout_global(timeout).build()),
        }?
        .into_parts();
        Ok(http::Response::from_parts(parts, body.into_with_config().limit(2 * PART_BYTES).read_to_vec()?))
    }

    /// `None` when there is no such object.
    fn call(&self, call: &Call) -> io::Result<Option<http::Response<Vec<u8>>>> {
        let mut tried = 0;
        loop {
            tried += 1;
            let (reason, may_pass) = match self.send(call) {
                // A multipart upload can fail after the server has already answered 200.
                Ok(answer)
                    if answer.status().is_success()
                        && !(call.method == "POST" && with_xml(answer.body(), |root| root.has_tag_name("Error"))?) =>
                {
                    return Ok(Some(answer));
                }
                Ok(answer) => {
                    let [code, message] =
                        with_xml(answer.body(), |root| texts(root, ["Code", "Message"])).unwrap_or_default();
                    if code == "NoSuchKey" {
                        return Ok(None);
                    }
                    let status = answer.status();
                    (
                        if code.is_empty() { status.to_string() } else { format!("{code}: {message}") },
                        !status.is_redirection() && (!status.is_client_error() || status == 429),
                    )
                }
                Err(ureq::Error::Timeout(_)) => ("it does not answer".to_owned(), false),
                Err(error) => (error.to_string(), true),
            };
            if !may_pass || tried == TRIES {
                return Err(io::Error::other(format!("{}/{}: {reason}", self.endpoint, self.name)));
            }
            std::thread::sleep(Duration::from_millis(100 << tried));
        }
    }

    fn require(&self, call: &Call) -> io::Result<http::Response<Vec<u8>>> {
        self.call(call)?.ok_or_else(|| io::Error::other(format!("{} has vanished from the bucket", call.key)))
    }

    /// Whether the endpoint, the bucket and the keys are good.
    pub fn probe(&self, prefix: &str) -> io::Result<()> {
        let query = vec![("list-type", "2"), ("max-keys", "1"), ("prefix", prefix)];
        with_xml(self.require(&Call { method: "GET", query, is_probe: true, ..Call::default() })?.body(), |_| ())
    }

    pub fn list(&self, prefix: &str) -> io::Result<Vec<Object>> {
        let (mut objects, mut token) = (Vec::new(), String::new());
        loop {
            let mut query = vec![("list-type", "2"), ("prefix", prefix)];
            query.extend((!token.is_empty()).then_some(("continuation-token", token.as_str())));
            [token] = with_xml(self.require(&Call { method: "GET", query, ..Call::default() })?.body(), |root| {
                let listed = root
                    .children()
                    .filter(|child| child.tag_name().name() == "Contents")
                    .map(|child| texts(child, ["Key", "Size"]));
                objects.extend(listed.map(|[key, size]| Object { key, size: size.parse().unwrap_or(0) }));
                texts(root, ["NextContinuationToken"])
            })?;
            if token.is_empty() {
                return Ok(objects);
            }
        }
    }

    /// False when there is no such object.
    pub fn get(&self, key: &str, out: &mut dyn Write, progress: Progress) -> io::Result<bool> {
        let (mut done, mut version) = (0, None);
        loop {
            // With its tag, an object that is replaced meanwhile is an error and not a mixture.
            let headers = [("range", format!("bytes={done}-{}", done + PART_BYTES - 1))]
                .into_iter()
                .chain(version.map(|tag| ("if-match", tag)))
                .collect();
            let Some(part) = self.call(&Call { method: "GET", key, headers, ..Call::default() })? else {
                return Ok(false);
            };
            let header = |name: &str| part.headers().get(name).and_then(|value| value.to_str().ok());
            out.write_all(part.body())?;
            done += part.body().len() as u64;
            progress(part.body().len() as u64)?;
            if header("content-range")
                .and_then(|range| range.rsplit('/').next()?.parse().ok())
                .is_none_or(|size: u64| done >= size)
                || part.body().is_empty()
            {
                return Ok(true);
            }
            version = header("etag").map(str::to_owned);
        }
    }

    /// The object appears whole or not at all.
    pub fn put(&self, key: &str, source: &mut dyn Read, content_type: &str, progress: Progress) -> io::Result<()> {
        let mut next_part = || {
            let mut part = Vec::new();
            source.take(PART_BYTES).read_to_end(&mut part).map(|_| part)
        };
        let (mut part, headers) = (next_part()?, vec![("content-type", content_type.to_owned())]);
        if (part.len() as u64) < PART_BYTES {
            self.require(&Call { method: "PUT", key, headers, body: &part, ..Call::default() })?;
            return progress(part.len() as u64);
        }
        let [id] = with_xml(
            self.require(&Call { method: "POST", key, query: vec![("uploads", "")], headers, ..Call::default() })?
                .body(),
            |root| texts(root, ["UploadId"]),
        )?;
        let mut upload = || {
            let mut listed = String::new();
            for number in (1..).map(|number: u32| number.to_string()) {
                let answer = self.require(&Call {
                    method: "PUT",
                    key,
                    query: vec![("partNumber", &number), ("uploadId", &id)],
                    body: &part,
                    ..Call::default()
                })?;
                let tag = answer.headers().get("etag").and_then(|tag| tag.to_str().ok()).unwrap_or_default();
                listed += &format!("<Part><PartNumber>{number}</PartNumber><ETag>{tag}</ETag></Part>");
                progress(part.len() as u64)?;
                part = next_part()?;
                if part.is_empty() {
                    break;
                }
            }
            let body = format!("<CompleteMultipartUpload>{listed}</CompleteMultipartUpload>");
            self.require(&Call {
                method: "POST",
                key,
                query: vec![("uploadId", &id)],
                body: body.as_bytes(),
                ..Call::default()
            })
            .map(drop)
        };
        // Parts that are neither completed nor aborted are stored, and billed, for good.
        upload().inspect_err(|_| {
            drop(self.call(&Call {
                method: "DELETE",
                key,
                query: vec![("uploadId", &id)],
                is_probe: true,
                ..Call::default()
            }))
        })
    }

    pub fn delete(&self, key: &str) -> io::Result<()> {
        self.call(&Call { method: "DELETE", key, ..Call::default() }).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bucket_goes_into_the_host_for_amazon_and_into_the_path_elsewhere() {
        let address = |name: &str, endpoint: Option<&str>, addressing| {
            let keys = Keys::new("", "", None);
            let bucket =
                Bucket::new(name.to_owned(), endpoint.map(str::to_owned), "eu-west-1".to_owned(), addressing, keys);
            let (scheme, host, path) = bucket.locate("a b/c+d");
            format!("{scheme}://{host}{path}")
        };
        assert_eq!(address("b", None, None), "https://b.s3.eu-west-1.amazonaws.com/a%20b/c%2Bd");
        assert_eq!(address("b.c", None, None), "https://s3.eu-west-1.amazonaws.com/b.c/a%20b/c%2Bd");
        assert_eq!(address("b", Some("http://store.example:9000/"), None), "http://store.example:9000/b/a%20b/c%2Bd");
        assert_eq!(
            address("b", Some("store.example"), Some(Addressing::VirtualHost)),
            "https://b.store.example/a%20b/c%2Bd"
        );
    }
}

//! One request: its address, its signature, its retries and its errors.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use ureq::http;

use super::retry::{Trouble, pause_before_next};
use super::sign::{self, encode};
use super::{Addressing, Bucket};

use crate::cancel::CancelToken;
use crate::time;

/// Above S3's smallest part of 5 MiB. With its 10,000 parts, an object may have 160 GiB.
pub(super) const PART_BYTES: u64 = 16 << 20;

/// For the first request, which decides whether the store is used at all.
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);
/// Amazon may take minutes to join the parts of an upload.
const ASSEMBLY_TIMEOUT: Duration = Duration::from_secs(900);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Default)]
pub(super) struct Call<'a> {
    pub method: &'a str,
    pub key: &'a str,
    pub query: Vec<(&'a str, &'a str)>,
    pub headers: Vec<(&'static str, String)>,
    pub body: Arc<Vec<u8>>,
    pub is_probe: bool,
}

/// The text of the first element of each of these names, from one XML element.
pub(super) fn texts<const N: usize>(node: roxmltree::Node, names: [&str; N]) -> [String; N] {
    names.map(|name| {
        node.descendants()
            .find(|child| child.tag_name().name() == name)
            .and_then(|child| child.text())
            .unwrap_or_default()
            .to_owned()
    })
}

pub(super) fn with_xml<T>(body: &[u8], read: impl FnOnce(roxmltree::Node) -> T) -> io::Result<T> {
    let text = String::from_utf8_lossy(body);
    Ok(read(
        roxmltree::Document::parse(text.trim_start())
            .map_err(|_| io::Error::other("the answer is not an S3 server's"))?
            .root_element(),
    ))
}

impl Bucket {
    /// The scheme, the host and the encoded path of an object.
    fn locate(&self, key: &str) -> (String, String, String) {
        let endpoint = self.endpoint();
        let (scheme, rest) = endpoint.split_once("://").unwrap_or_default();
        let scheme = scheme.to_owned();
        let (host, base) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        match self.addressing {
            Addressing::Path => (
                scheme,
                host.to_owned(),
                format!("{base}/{}/{}", encode(&self.name, false), encode(key, true)),
            ),
            Addressing::VirtualHost => (
                scheme,
                format!("{}.{host}", self.name),
                format!("{base}/{}", encode(key, true)),
            ),
        }
    }

    fn signed_request(&self, call: &Call) -> http::request::Builder {
        let (scheme, host, path) = self.locate(call.key);
        let mut query: Vec<String> = call
            .query
            .iter()
            .map(|(name, value)| format!("{name}={}", encode(value, false)))
            .collect();
        query.sort();
        let query = query.join("&");
        let url = format!(
            "{scheme}://{host}{path}{}{query}",
            if query.is_empty() { "" } else { "?" }
        );
        let headers = call
            .headers
            .iter()
            .cloned()
            .chain([("host", host)])
            .collect();
        let stamp = time::utc_now("%Y%m%dT%H%M%SZ");
        let headers = sign::signed(
            sign::Unsigned {
                method: call.method,
                path: &path,
                query: &query,
                headers,
                body: &call.body,
            },
            &self.keys,
            self.region(),
            &stamp,
        );
        let mut request = http::Request::builder().method(call.method).uri(url);
        for (name, value) in headers {
            request = request.header(name, value);
        }
        request
    }

    fn agent(&self) -> io::Result<ureq::Agent> {
        if let Some(agent) = self.agent.get() {
            return Ok(agent.clone());
        }

        let (scheme, host, _) = self.locate("");
        let agent = crate::http::agent(&format!("{scheme}://{host}"), &self.env)?;
        Ok(self.agent.get_or_init(|| agent).clone())
    }

    /// The outer error is the token's, or a proxy variable's.
    fn send(&self, call: &Call, cancel: &CancelToken) -> io::Result<Result<Response, ureq::Error>> {
        let timeout = Some(match call.method {
            _ if call.is_probe => PROBE_TIMEOUT,
            "POST" if !call.body.is_empty() => ASSEMBLY_TIMEOUT,
            _ => REQUEST_TIMEOUT,
        });
        let agent = self.agent()?;
        let request = self.signed_request(call);
        let body = call.body.clone();
        let has_body = !matches!(call.method, "GET" | "DELETE");
        cancel.detach(move || {
            let response = if has_body {
                agent.run(
                    agent
                        .configure_request(request.body(&body[..])?)
                        .timeout_global(timeout)
                        .build(),
                )?
            } else {
                agent.run(
                    agent
                        .configure_request(request.body(())?)
                        .timeout_global(timeout)
                        .build(),
                )?
            };

            let (head, body) = response.into_parts();
            Ok(Response::from_parts(
                head,
                body.into_with_config()
                    .limit(2 * PART_BYTES)
                    .read_to_vec()?,
            ))
        })
    }

    /// `None` when there is no such object.
    pub(super) fn call(&self, call: &Call, cancel: &CancelToken) -> io::Result<Option<Response>> {
        let mut tries = 0;
        loop {
            tries += 1;
            let signed_for = self.region().to_owned();
            let refusal = match self.send(call, cancel)? {
                Ok(answer) => match refusal_in(&answer, call)? {
                    None => return Ok(Some(answer)),
                    Some(refusal) if refusal.code == "NoSuchKey" => return Ok(None),
                    // An empty object has no first byte.
                    Some(refusal) if refusal.code == "InvalidRange" => {
                        return Ok(Some(Response::default()));
                    }
                    Some(refusal) => refusal,
                },
                Err(ureq::Error::Timeout(stage)) => {
                    let is_early = matches!(stage, ureq::Timeout::Resolve | ureq::Timeout::Connect);
                    let trouble = if is_early {
                        Trouble::SlowToConnect
                    } else {
                        Trouble::Lasting
                    };

                    Refusal {
                        reason: "it does not answer".to_owned(),
                        trouble,
                        ..Refusal::default()
                    }
                }
                Err(error) => Refusal {
                    reason: error.to_string(),
                    trouble: Trouble::Passing(None),
                    ..Refusal::default()
                },
            };

            if let Some(region) = refusal.region
                && *self.true_region.get_or_init(|| region) != signed_for
            {
                continue;
            }

            let Some(pause) = pause_before_next(
                refusal.trouble,
                tries,
                matches!(call.method, "PUT" | "POST"),
            ) else {
                return Err(io::Error::other(format!(
                    "{}/{}: {}",
                    self.endpoint(),
                    self.name,
                    refusal.reason
                )));
            };
            cancel.sleep(pause)?;
        }
    }

    pub(super) fn require(&self, call: &Call, cancel: &CancelToken) -> io::Result<Response> {
        self.call(call, cancel)?
            .ok_or_else(|| io::Error::other(format!("{} has vanished from the bucket", call.key)))
    }
}

type Response = http::Response<Vec<u8>>;

#[derive(Default)]
struct Refusal {
    /// S3's name for the error, if it gave one.
    code: String,
    reason: String,
    trouble: Trouble,
    /// Where the bucket is, if the server says.
    region: Option<String>,
}

fn refusal_in(answer: &Response, call: &Call) -> io::Result<Option<Refusal>> {
    let status = answer.status();

    // A multipart upload can fail after the server has already answered 200.
    if status.is_success()
        && !(call.method == "POST" && with_xml(answer.body(), |root| root.has_tag_name("Error"))?)
    {
        return Ok(None);
    }

    let [code, message, region] = with_xml(answer.body(), |root| {
        texts(root, ["Code", "Message", "Region"])
    })
    .unwrap_or_default();
    let header = |name: &str| {
        answer
            .headers()
            .get(name)
            .and_then(|value| value.to_str().ok())
    };

    // It becomes part of a host's name.
    let is_region = |name: &&str| {
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    };

    let region = header("x-amz-bucket-region")
        .or(Some(&region))
        .filter(is_region)
        .map(str::to_owned);
    let reason = if code.is_empty() {
        status.to_string()
    } else {
        format!("{code}: {message}")
    };

    let is_transient = !status.is_redirection()
        && (!status.is_client_error() || status == 429 || code == "RequestTimeout");
    let asked = header("retry-after")
        .and_then(|seconds| seconds.parse().ok())
        .map(Duration::from_secs);
    let trouble = if is_transient {
        Trouble::Passing(asked)
    } else {
        Trouble::Lasting
    };

    Ok(Some(Refusal {
        code,
        reason,
        trouble,
        region,
    }))
}

#[cfg(test)]
mod tests {
    use super::super::AccessKeys;
    use super::*;

    #[test]
    fn the_bucket_goes_into_the_host_for_amazon_and_into_the_path_elsewhere() {
        let address = |name: &str, endpoint: Option<&str>, addressing| {
            let keys = AccessKeys::new("", "", None);
            let bucket = Bucket::new(
                name.to_owned(),
                endpoint.map(str::to_owned),
                "eu-west-1".to_owned(),
                addressing,
                keys,
            );
            let (scheme, host, path) = bucket.locate("a b/c+d");
            format!("{scheme}://{host}{path}")
        };

        assert_eq!(
            address("b", None, None),
            "https://b.s3.eu-west-1.amazonaws.com/a%20b/c%2Bd"
        );
        assert_eq!(
            address("b.c", None, None),
            "https://s3.eu-west-1.amazonaws.com/b.c/a%20b/c%2Bd"
        );
        assert_eq!(
            address("b", Some("http://store.example:9000/"), None),
            "http://store.example:9000/b/a%20b/c%2Bd"
        );
        assert_eq!(
            address("b", Some("store.example"), Some(Addressing::VirtualHost)),
            "https://b.store.example/a%20b/c%2Bd"
        );
    }
}

//! One request: its address, its signature and its retries.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use md5::{Digest, Md5};
use tracing::debug;
use ureq::http::{self, Method};

use super::error::S3Error;
use super::refusal::Refusal;
use super::retry::{Retry, pause_before_next};
use super::sign::{self, Unsigned};
use super::{AccessKeys, Addressing, Bucket, Renewal};
use crate::cancel::CancelToken;
use crate::http::{URL_PART, URL_PATH, url_encode};
use crate::{lock, time};

/// Above S3's smallest part of 5 MiB. With its 10,000 parts, an object may have 160 GiB.
pub(super) const PART_BYTES: u64 = 16 << 20;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);
/// A PUT that moves is given time, since a part takes minutes on a slow line.
const PUT_TIMEOUT: Duration = Duration::from_secs(1800);
/// A PUT has stalled when no byte has moved for this long. Each stall doubles it, for a server that
/// is only slow.
const FIRST_STALL: Duration = Duration::from_secs(20);

pub(super) type Response = http::Response<Vec<u8>>;

/// A request to the bucket, before it is addressed and signed.
pub(super) struct Request<'a> {
    method: Method,
    /// Empty for a request about the bucket itself.
    key: &'a str,
    query: Vec<(&'a str, &'a str)>,
    headers: Vec<(&'static str, String)>,
    body: Arc<Vec<u8>>,
    /// For each try.
    timeout: Duration,
}

impl<'a> Request<'a> {
    pub fn new(method: Method, key: &'a str) -> Self {
        let timeout = match method {
            Method::PUT => PUT_TIMEOUT,
            _ => REQUEST_TIMEOUT,
        };

        Request {
            method,
            key,
            query: Vec::new(),
            headers: Vec::new(),
            body: Arc::default(),
            timeout,
        }
    }

    pub fn query(mut self, name: &'a str, value: &'a str) -> Self {
        self.query.push((name, value));
        self
    }

    /// `name` is in lower case, as the signature needs it.
    pub fn header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub fn body(mut self, body: impl Into<Arc<Vec<u8>>>) -> Self {
        self.body = body.into();
        self
    }

    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    fn is_write(&self) -> bool {
        matches!(self.method, Method::PUT | Method::POST)
    }

    /// Encoded, and in the sorted order that the signature needs.
    fn query_text(&self) -> String {
        let mut pairs = Vec::new();
        for (name, value) in &self.query {
            pairs.push(format!("{name}={}", url_encode(value, URL_PART)));
        }

        pairs.sort();
        pairs.join("&")
    }
}

/// Where an object is.
struct Location {
    scheme: String,
    host: String,
    /// Encoded.
    path: String,
}

impl Bucket {
    fn locate(&self, key: &str) -> Location {
        let endpoint = self.endpoint();
        let (scheme, rest) = endpoint
            .split_once("://")
            .expect("`Bucket::new` adds a scheme");
        let (host, base) = rest.split_at(rest.find('/').unwrap_or(rest.len()));

        let scheme = scheme.to_owned();
        let key = url_encode(key, URL_PATH);
        match self.addressing {
            Addressing::Path => Location {
                scheme,
                host: host.to_owned(),
                path: format!("{base}/{}/{key}", url_encode(&self.name, URL_PART)),
            },
            Addressing::VirtualHost => Location {
                scheme,
                host: format!("{}.{host}", self.name),
                path: format!("{base}/{key}"),
            },
        }
    }

    fn signed(&self, request: &Request) -> http::request::Builder {
        let Location { scheme, host, path } = self.locate(request.key);
        let query = request.query_text();
        let mut url = format!("{scheme}://{host}{path}");
        if !query.is_empty() {
            url = format!("{url}?{query}");
        }

        let mut headers = request.headers.clone();
        headers.push(("host", host));
        if request.method == Method::PUT && self.sends_checksums.load(Ordering::Relaxed) {
            let digest = Md5::digest(&request.body[..]);
            headers.push(("content-md5", BASE64_STANDARD.encode(digest)));
        }

        let unsigned = Unsigned {
            method: request.method.as_str(),
            path: &path,
            query: &query,
            headers,
            body: &request.body,
        };
        let now = time::utc_now("%Y%m%dT%H%M%SZ");

        let renewed = lock(&self.renewed_keys).clone();
        let keys = renewed.as_ref().unwrap_or(&self.keys);

        let mut builder = http::Request::builder().method(&request.method).uri(url);
        for (name, value) in sign::signed(unsigned, keys, self.region(), &now) {
            builder = builder.header(name, value);
        }
        builder
    }

    fn agent(&self) -> io::Result<ureq::Agent> {
        if let Some(agent) = self.agent.get() {
            return Ok(agent.clone());
        }

        let Location { scheme, host, .. } = self.locate("");
        let url = format!("{scheme}://{host}");
        let agent = crate::http::agent(&url, &self.env, self.ca_bundle().as_deref())?;
        Ok(self.agent.get_or_init(|| agent).clone())
    }

    /// The outer error is one that ends all tries, such as the token's or a proxy variable's.
    fn try_once(
        &self,
        request: &Request,
        stalls: u32,
        cancel: &CancelToken,
    ) -> io::Result<Result<Response, Refusal>> {
        let agent = self.agent()?;
        let signed = self.signed(request);
        let body = request.body.clone();
        let timeout = request.timeout;
        let has_body = request.is_write();
        let stall = match request.method {
            Method::PUT => FIRST_STALL * (1 << stalls),
            _ => timeout,
        };

        let sent = cancel.detach(move || {
            if has_body {
                exchange(&agent, signed.body(&body[..])?, timeout, stall)
            } else {
                exchange(&agent, signed.body(())?, timeout, stall)
            }
        })?;

        let answer = match sent {
            Ok(answer) => answer,
            Err(error) => return Ok(Err(Refusal::of_transport(error))),
        };
        match Refusal::in_answer(&answer, &request.method)? {
            Some(refusal) => Ok(Err(refusal)),
            None => Ok(Ok(answer)),
        }
    }

    /// Sends a request, and again while that may help. `None` when there is no such object.
    pub(super) fn send(
        &self,
        request: &Request,
        cancel: &CancelToken,
    ) -> io::Result<Option<Response>> {
        let Request { method, key, .. } = request;
        let mut tries = 0;
        let mut stalls = 0;
        let mut has_renewed = false;
        loop {
            tries += 1;
            let signed_for = self.region().to_owned();
            let signed_with = lock(&self.renewed_keys).clone();
            let had_checksum = self.sends_checksums.load(Ordering::Relaxed);
            tracing::trace!("{method} {}/{key}", self.name);

            let refusal = match self.try_once(request, stalls, cancel)? {
                Ok(answer) => return Ok(Some(answer)),
                Err(refusal) if refusal.has_code("NoSuchKey") => return Ok(None),
                // An empty object has no first byte.
                Err(refusal) if refusal.has_code("InvalidRange") => {
                    return Ok(Some(Response::default()));
                }
                Err(refusal) => refusal,
            };

            if method == Method::PUT && !had_checksum && refusal.wants_checksum() {
                debug!(
                    "trying again, since the bucket {} wants checksums",
                    self.name
                );
                self.send_checksums();
                continue;
            }

            if let Some(renew) = &self.renewal
                && !has_renewed
                && refusal.has_expired_keys()
            {
                debug!("trying again with new keys");
                self.renew_keys(renew, signed_with.as_ref())?;
                has_renewed = true;
                continue;
            }

            if let Some(region) = refusal.region
                && *self.true_region.get_or_init(|| region) != signed_for
            {
                debug!(
                    "trying again, since the bucket {} is in {}",
                    self.name,
                    self.region()
                );
                continue;
            }

            // Stalls take long, so they have a lower limit and a count of their own.
            let failures = if refusal.retry == Retry::Stalled {
                stalls += 1;
                stalls
            } else {
                tries
            };

            let reason = refusal.reason;
            let Some(pause) = pause_before_next(refusal.retry, failures, request.is_write()) else {
                debug!(
                    "giving up {method} {key} after try {tries}: {}",
                    reason.summary()
                );
                return Err(S3Error::Failed {
                    endpoint: self.endpoint(),
                    bucket: self.name.clone(),
                    reason,
                }
                .into());
            };

            debug!(
                "trying {method} {key} again in {}: {}",
                time::human(pause),
                reason.summary()
            );
            cancel.sleep(pause)?;
        }
    }

    /// Does nothing if another request has replaced the `expired` keys meanwhile, or has failed to.
    fn renew_keys(&self, renew: &Renewal, expired: Option<&AccessKeys>) -> io::Result<()> {
        let mut keys = lock(&self.renewed_keys);
        if keys.as_ref() != expired || self.has_failed_to_renew.load(Ordering::Relaxed) {
            return Ok(());
        }

        match renew() {
            Ok(renewed) => {
                *keys = Some(renewed);
                Ok(())
            }
            Err(error) => {
                self.has_failed_to_renew.store(true, Ordering::Relaxed);
                Err(error)
            }
        }
    }

    /// As `send`, where a missing object is an error.
    pub(super) fn require(&self, request: &Request, cancel: &CancelToken) -> io::Result<Response> {
        match self.send(request, cancel)? {
            Some(answer) => Ok(answer),
            None => Err(S3Error::Vanished {
                key: request.key.to_owned(),
            }
            .into()),
        }
    }
}

/// Sends a request, and reads all of its answer.
fn exchange(
    agent: &ureq::Agent,
    request: http::Request<impl ureq::AsSendBody>,
    timeout: Duration,
    stall: Duration,
) -> Result<Response, ureq::Error> {
    let request = agent
        .configure_request(request)
        .timeout_global(Some(timeout))
        .timeout_per_read(Some(stall))
        .timeout_per_write(Some(stall))
        .build();
    let (head, body) = agent.run(request)?.into_parts();

    let bytes = body
        .into_with_config()
        .limit(2 * PART_BYTES)
        .read_to_vec()?;
    Ok(Response::from_parts(head, bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amazons_domain_goes_by_the_region() {
        for (region, host) in [
            ("cn-north-1", "b.s3.cn-north-1.amazonaws.com.cn"),
            ("us-gov-west-1", "b.s3.us-gov-west-1.amazonaws.com"),
            ("eusc-de-east-1", "b.s3.eusc-de-east-1.amazonaws.eu"),
        ] {
            let keys = AccessKeys::new("", "", None);
            let bucket = Bucket::new("b".to_owned(), None, region.to_owned(), None, keys);
            assert_eq!(bucket.locate("").host, host);
        }
    }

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
            let Location { scheme, host, path } = bucket.locate("a b/c+d");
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

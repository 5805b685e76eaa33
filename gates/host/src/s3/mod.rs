//! A small, synchronous S3 client. Objects move in parts, so memory is bounded and a retry is cheap.

mod keys;
mod profile;
mod request;
mod retry;
mod sign;

use std::io::{self, Read, Write};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub use keys::{AccessKeys, KEY_VARIABLES};
pub use profile::Profile;
pub use sign::encode;

use self::request::{Call, PART_BYTES, texts, with_xml};

use crate::cancel::CancelToken;
use crate::env::Env;
use crate::meter::Meter;

/// Cleanup waits while an upload that was cancelled is aborted.
const ABORT_TIMEOUT: Duration = Duration::from_millis(1500);

/// Where the bucket's name goes in an address.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Addressing {
    Path,
    VirtualHost,
}

pub struct Bucket {
    pub name: String,
    /// `scheme://host[:port]`, without the bucket. `None` for Amazon, whose hosts go by region.
    endpoint: Option<String>,
    region: String,
    /// The one that the server has named in a refusal.
    true_region: OnceLock<String>,
    pub addressing: Addressing,
    pub keys: AccessKeys,
    /// For the proxy variables.
    env: Env,
    agent: OnceLock<ureq::Agent>,
}

pub struct Object {
    pub key: String,
    pub size: u64,
}

/// While the server hashes one part, the next is being signed and sent. Each is held in memory.
const PARTS_AT_ONCE: usize = 2;

fn next_part(source: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut part = Vec::new();
    source.take(PART_BYTES).read_to_end(&mut part)?;
    Ok(part)
}

impl Bucket {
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

        let endpoint = endpoint.map(|endpoint| {
            let scheme = if endpoint.contains("://") {
                ""
            } else {
                "https://"
            };
            format!("{scheme}{}", endpoint.trim().trim_end_matches('/'))
        });
        Bucket {
            name,
            endpoint,
            region,
            true_region: OnceLock::new(),
            addressing: addressing.unwrap_or(usual),
            keys,
            env: Env::default(),
            agent: OnceLock::new(),
        }
    }

    /// Requests then go through the proxy that these variables name.
    pub fn with_proxy_from(self, env: Env) -> Bucket {
        Bucket { env, ..self }
    }

    pub fn region(&self) -> &str {
        self.true_region.get().unwrap_or(&self.region)
    }

    pub fn endpoint(&self) -> String {
        self.endpoint
            .clone()
            .unwrap_or_else(|| format!("https://s3.{}.amazonaws.com", self.region()))
    }

    /// Whether the endpoint, the bucket and the keys are good.
    pub fn probe(&self, prefix: &str, cancel: &CancelToken) -> io::Result<()> {
        let query = vec![("list-type", "2"), ("max-keys", "1"), ("prefix", prefix)];
        let answer = self.require(
            &Call {
                method: "GET",
                query,
                is_probe: true,
                ..Call::default()
            },
            cancel,
        )?;
        with_xml(answer.body(), |_| ())
    }

    pub fn list(&self, prefix: &str, cancel: &CancelToken) -> io::Result<Vec<Object>> {
        let mut objects = Vec::new();
        let mut token = String::new();
        loop {
            let mut query = vec![("list-type", "2"), ("prefix", prefix)];
            if !token.is_empty() {
                query.push(("continuation-token", &token));
            }

            let answer = self.require(
                &Call {
                    method: "GET",
                    query,
                    ..Call::default()
                },
                cancel,
            )?;
            [token] = with_xml(answer.body(), |root| {
                for listed in root
                    .children()
                    .filter(|child| child.tag_name().name() == "Contents")
                {
                    let [key, size] = texts(listed, ["Key", "Size"]);
                    objects.push(Object {
                        key,
                        size: size.parse().unwrap_or(0),
                    });
                }
                texts(root, ["NextContinuationToken"])
            })?;
            if token.is_empty() {
                return Ok(objects);
            }
        }
    }

    /// False when there is no such object.
    pub fn get(&self, key: &str, out: &mut dyn Write, meter: &Meter) -> io::Result<bool> {
        let mut done = 0;
        let mut version = None;
        loop {
            let mut headers = vec![("range", format!("bytes={done}-{}", done + PART_BYTES - 1))];

            // With its tag, an object that is replaced meanwhile is an error and not a mixture.
            if let Some(tag) = version {
                headers.push(("if-match", tag));
            }

            let Some(part) = self.call(
                &Call {
                    method: "GET",
                    key,
                    headers,
                    ..Call::default()
                },
                meter.cancel,
            )?
            else {
                return Ok(false);
            };

            out.write_all(part.body())?;
            done += part.body().len() as u64;
            meter.advance(part.body().len() as u64)?;
            let header = |name: &str| {
                part.headers()
                    .get(name)
                    .and_then(|value| value.to_str().ok())
            };

            let size = header("content-range")
                .and_then(|range| range.rsplit('/').next()?.parse::<u64>().ok());
            if size.is_none_or(|size| done >= size) || part.body().is_empty() {
                return Ok(true);
            }

            version = header("etag").map(str::to_owned);
        }
    }

    /// The object appears whole or not at all.
    pub fn put(
        &self,
        key: &str,
        source: &mut dyn Read,
        content_type: &str,
        meter: &Meter,
    ) -> io::Result<()> {
        let first = next_part(source)?;
        let headers = vec![("content-type", content_type.to_owned())];
        let length = first.len() as u64;
        if length < PART_BYTES {
            self.require(
                &Call {
                    method: "PUT",
                    key,
                    headers,
                    body: first.into(),
                    ..Call::default()
                },
                meter.cancel,
            )?;
            return meter.advance(length);
        }

        let start = Call {
            method: "POST",
            key,
            query: vec![("uploads", "")],
            headers,
            ..Call::default()
        };
        let [id] = with_xml(self.require(&start, meter.cancel)?.body(), |root| {
            texts(root, ["UploadId"])
        })?;
        let uploaded = self.put_parts(key, &id, first, source, meter);
        if uploaded.is_err() {
            // Parts that are neither completed nor aborted are stored, and billed, for good.
            let abort = Call {
                method: "DELETE",
                key,
                query: vec![("uploadId", &id)],
                ..Call::default()
            };
            let _ = self.call(&abort, &CancelToken::default().with_timeout(ABORT_TIMEOUT));
        }
        uploaded
    }

    fn put_parts(
        &self,
        key: &str,
        id: &str,
        first: Vec<u8>,
        rest: &mut dyn Read,
        meter: &Meter,
    ) -> io::Result<()> {
        let mut first = Some(first);
        let mut count = 0;
        let mut listed = String::new();
        loop {
            let mut batch = Vec::new();
            while batch.len() < PARTS_AT_ONCE {
                let part = first.take().map_or_else(|| next_part(rest), Ok)?;
                if part.is_empty() {
                    break;
                }

                count += 1;
                batch.push((count.to_string(), Arc::new(part)));
            }

            if batch.is_empty() {
                break;
            }
            let send = |(number, part): &(String, Arc<Vec<u8>>)| {
                self.put_part(key, id, number, part.clone(), meter)
            };
            for entry in crate::parallel_on(PARTS_AT_ONCE, &batch, send) {
                listed += &entry?;
            }
        }

        let body = format!("<CompleteMultipartUpload>{listed}</CompleteMultipartUpload>")
            .into_bytes()
            .into();
        self.require(
            &Call {
                method: "POST",
                key,
                query: vec![("uploadId", id)],
                body,
                ..Call::default()
            },
            meter.cancel,
        )?;
        Ok(())
    }

    /// Returns its entry for the request that completes the upload.
    fn put_part(
        &self,
        key: &str,
        id: &str,
        number: &str,
        body: Arc<Vec<u8>>,
        meter: &Meter,
    ) -> io::Result<String> {
        let length = body.len() as u64;
        let query = vec![("partNumber", number), ("uploadId", id)];
        let answer = self.require(
            &Call {
                method: "PUT",
                key,
                query,
                body,
                ..Call::default()
            },
            meter.cancel,
        )?;
        let tag = answer
            .headers()
            .get("etag")
            .and_then(|tag| tag.to_str().ok())
            .unwrap_or_default();
        meter.advance(length)?;
        Ok(format!(
            "<Part><PartNumber>{number}</PartNumber><ETag>{tag}</ETag></Part>"
        ))
    }

    pub fn delete(&self, key: &str, cancel: &CancelToken) -> io::Result<()> {
        self.call(
            &Call {
                method: "DELETE",
                key,
                ..Call::default()
            },
            cancel,
        )?;
        Ok(())
    }
}

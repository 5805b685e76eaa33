//! A small, synchronous S3 client. Objects move in parts, so memory is bounded and a retry is cheap.

mod keys;
mod request;
mod sign;

use std::io::{self, Read, Write};

pub use keys::Keys;
pub use sign::encode;

use self::request::{Call, texts, with_xml};
use crate::config::{Access, Addressing};
use crate::eval::Scope;
use crate::host;

/// Above S3's smallest part of 5 MiB. With its 10,000 parts, an object may have 160 GiB.
const PART_BYTES: u64 = 16 << 20;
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
    pub(crate) fn configured(scope: &Scope, name: String, access: Access) -> Result<Bucket, String> {
        let text = |key| scope.optional_text(key).map_err(|error| error.problem.message);
        let region = text(access.region)?.or_else(|| {
            ["AWS_REGION", "AWS_DEFAULT_REGION"].iter().find_map(|name| scope.env().text(name)).map(str::to_owned)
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

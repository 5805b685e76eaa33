//! Writing an object: in one request if it is small, and otherwise in parts.

use std::io::{self, Read};
use std::sync::Arc;
use std::time::Duration;

use ureq::http::Method;

use super::request::{PART_BYTES, Request};
use super::{Bucket, xml};
use crate::cancel::CancelToken;
use crate::http::header;
use crate::meter::Meter;
use crate::threads;

/// While the server hashes one part, the next is being signed and sent. Each is held in memory.
const PARTS_AT_ONCE: usize = 2;
/// Amazon may take minutes to join the parts of an upload.
const ASSEMBLY_TIMEOUT: Duration = Duration::from_secs(900);
/// Cleanup waits while an upload that was cancelled is aborted.
const ABORT_TIMEOUT: Duration = Duration::from_millis(1500);

/// Empty at the end of `source`.
fn read_part(source: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut part = Vec::new();
    source.take(PART_BYTES).read_to_end(&mut part)?;
    Ok(part)
}

impl Bucket {
    /// Writes an object, which appears whole or not at all.
    pub fn put(
        &self,
        key: &str,
        source: &mut dyn Read,
        content_type: &str,
        meter: &Meter,
    ) -> io::Result<()> {
        let first = read_part(source)?;
        let length = first.len() as u64;
        if length < PART_BYTES {
            let request = Request::new(Method::PUT, key)
                .header("content-type", content_type)
                .body(first);
            self.require(&request, meter.cancel)?;
            return meter.advance(length);
        }

        let upload = MultipartUpload::start(self, key, content_type, meter)?;
        let uploaded = upload.send_all(first, source);
        if uploaded.is_err() {
            upload.abort();
        }
        uploaded
    }
}

struct MultipartUpload<'a> {
    bucket: &'a Bucket,
    key: &'a str,
    id: String,
    meter: &'a Meter<'a>,
}

struct Part {
    /// From 1.
    number: usize,
    bytes: Arc<Vec<u8>>,
}

impl<'a> MultipartUpload<'a> {
    fn start(
        bucket: &'a Bucket,
        key: &'a str,
        content_type: &str,
        meter: &'a Meter<'a>,
    ) -> io::Result<Self> {
        let request = Request::new(Method::POST, key)
            .query("uploads", "")
            .header("content-type", content_type);
        let answer = bucket.require(&request, meter.cancel)?;

        // Without an id, the server refuses the first part in its own words.
        let id = xml::with_root(answer.body(), |root| xml::text_of(root, "UploadId"))?;
        Ok(MultipartUpload {
            bucket,
            key,
            id: id.unwrap_or_default(),
            meter,
        })
    }

    fn request(&self, method: Method) -> Request<'_> {
        Request::new(method, self.key).query("uploadId", &self.id)
    }

    fn send_all(&self, first: Vec<u8>, rest: &mut dyn Read) -> io::Result<()> {
        let mut entries: Vec<String> = Vec::new();
        let mut batch = vec![Part {
            number: 1,
            bytes: first.into(),
        }];

        loop {
            while batch.len() < PARTS_AT_ONCE {
                let bytes = read_part(rest)?;
                if bytes.is_empty() {
                    break;
                }
                batch.push(Part {
                    number: entries.len() + batch.len() + 1,
                    bytes: bytes.into(),
                });
            }
            if batch.is_empty() {
                return self.complete(&entries.concat());
            }

            for entry in threads::parallel_on(PARTS_AT_ONCE, &batch, |part| self.send_part(part)) {
                entries.push(entry?);
            }
            batch.clear();
        }
    }

    /// Returns the part's entry for the request that completes the upload.
    fn send_part(&self, part: &Part) -> io::Result<String> {
        let number = part.number.to_string();
        let request = self
            .request(Method::PUT)
            .query("partNumber", &number)
            .body(part.bytes.clone());
        let answer = self.bucket.require(&request, self.meter.cancel)?;
        self.meter.advance(part.bytes.len() as u64)?;

        // A server that gives no tag is sent an empty one.
        let tag = header(&answer, "etag").unwrap_or_default();
        Ok(format!(
            "<Part><PartNumber>{number}</PartNumber><ETag>{tag}</ETag></Part>"
        ))
    }

    fn complete(&self, entries: &str) -> io::Result<()> {
        let body = format!("<CompleteMultipartUpload>{entries}</CompleteMultipartUpload>");
        let request = self
            .request(Method::POST)
            .body(body.into_bytes())
            .timeout(ASSEMBLY_TIMEOUT);

        self.bucket.require(&request, self.meter.cancel)?;
        Ok(())
    }

    /// Parts that are neither completed nor aborted are stored, and billed, for good.
    fn abort(&self) {
        // The upload's own token may have stopped already.
        let cancel = CancelToken::default().with_timeout(ABORT_TIMEOUT);
        if self
            .bucket
            .send(&self.request(Method::DELETE), &cancel)
            .is_err()
        {
            tracing::debug!("the parts of {} are left in the bucket", self.key);
        }
    }
}

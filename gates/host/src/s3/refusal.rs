//! What a failed try means: why it failed, and whether another may fare better.

use std::time::Duration;

use ureq::http::{Method, Response, StatusCode};

use super::error::{Reason, S3Error};
use super::retry::Retry;
use super::xml;
use crate::http::header;

pub(super) struct Refusal {
    pub reason: Reason,
    pub retry: Retry,
    /// Where the bucket is, if the server says.
    pub region: Option<String>,
}

/// The body of an error from an S3 server. A proxy's error has none of these.
#[derive(Default)]
struct ErrorBody {
    code: Option<String>,
    message: Option<String>,
    region: Option<String>,
}

impl ErrorBody {
    fn of(answer: &Response<Vec<u8>>) -> ErrorBody {
        let parsed = xml::with_root(answer.body(), |root| ErrorBody {
            code: xml::text_of(root, "Code"),
            message: xml::text_of(root, "Message"),
            region: xml::text_of(root, "Region"),
        });
        parsed.unwrap_or_default()
    }
}

impl Refusal {
    /// For a request that got no answer.
    pub fn of_transport(error: ureq::Error) -> Refusal {
        let (reason, retry) = match error {
            ureq::Error::Timeout(ureq::Timeout::Resolve | ureq::Timeout::Connect) => {
                (Reason::NoAnswer, Retry::SlowToConnect)
            }
            ureq::Error::Timeout(_) => (Reason::NoAnswer, Retry::Stalled),
            other => (Reason::Transport(other), Retry::Transient(None)),
        };
        Refusal {
            reason,
            retry,
            region: None,
        }
    }

    /// `None` if the answer is a success.
    pub fn in_answer(
        answer: &Response<Vec<u8>>,
        method: &Method,
    ) -> Result<Option<Refusal>, S3Error> {
        if is_success(answer, method)? {
            return Ok(None);
        }

        let body = ErrorBody::of(answer);
        let status = answer.status();
        let retry = if is_transient(status, body.code.as_deref()) {
            let seconds = header(answer, "retry-after").and_then(|seconds| seconds.parse().ok());
            Retry::Transient(seconds.map(Duration::from_secs))
        } else {
            Retry::Never
        };

        let region = header(answer, "x-amz-bucket-region")
            .map(str::to_owned)
            .or(body.region);
        let reason = match body.code {
            Some(code) => Reason::Refused {
                code,
                message: body.message.unwrap_or_default(),
            },
            None => Reason::Status(status),
        };
        Ok(Some(Refusal {
            reason,
            retry,
            region: region.filter(|name| is_region(name)),
        }))
    }

    /// Whether the server misses a checksum, as Amazon does for a bucket with Object Lock.
    pub fn wants_checksum(&self) -> bool {
        let Reason::Refused { code, message } = &self.reason else {
            return false;
        };

        let words = format!("{code} {message}").to_ascii_lowercase();
        words.contains("md5") || words.contains("checksum")
    }

    /// MinIO forgets keys that have expired.
    pub fn has_expired_keys(&self) -> bool {
        self.has_code("ExpiredToken") || self.has_code("InvalidAccessKeyId")
    }

    /// Whether S3 has given the error this name.
    pub fn has_code(&self, wanted: &str) -> bool {
        matches!(&self.reason, Reason::Refused { code, .. } if code == wanted)
    }
}

fn is_success(answer: &Response<Vec<u8>>, method: &Method) -> Result<bool, S3Error> {
    if !answer.status().is_success() {
        return Ok(false);
    }

    // A multipart upload can fail after the server has already answered 200.
    if method == Method::POST {
        return xml::with_root(answer.body(), |root| !root.has_tag_name("Error"));
    }
    Ok(true)
}

fn is_transient(status: StatusCode, code: Option<&str>) -> bool {
    if status.is_client_error() {
        return status == StatusCode::TOO_MANY_REQUESTS || code == Some("RequestTimeout");
    }
    !status.is_redirection()
}

/// A region becomes part of a host's name, so it must hold nothing that could change the host.
fn is_region(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
}

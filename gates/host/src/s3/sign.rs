//! AWS Signature Version 4, in headers, so that no key or token is ever part of an address.
//!
//! The crates that do this bring some seventy others, which every user would compile.

use ring::{digest, hmac};

use super::keys::AccessKeys;
use crate::hash::hex;

fn sha256(bytes: &[u8]) -> String {
    hex(digest::digest(&digest::SHA256, bytes))
}

fn hmac_sha256(key: &[u8], text: &str) -> Vec<u8> {
    let key = hmac::Key::new(hmac::HMAC_SHA256, key);
    hmac::sign(&key, text.as_bytes()).as_ref().to_vec()
}

/// All of a request that the signature covers.
pub(super) struct Unsigned<'a> {
    pub method: &'a str,
    /// Encoded.
    pub path: &'a str,
    /// Encoded, and in sorted order.
    pub query: &'a str,
    /// With lower-case names, `host` among them.
    pub headers: Vec<(&'a str, String)>,
    pub body: &'a [u8],
}

/// The request's headers, with those that sign it. `time` is `YYYYMMDDTHHMMSSZ`.
pub(super) fn signed<'a>(
    request: Unsigned<'a>,
    keys: &AccessKeys,
    region: &str,
    time: &str,
) -> Vec<(&'a str, String)> {
    let Unsigned {
        method,
        path,
        query,
        mut headers,
        body,
    } = request;

    let payload = sha256(body);
    headers.push(("x-amz-content-sha256", payload.clone()));
    headers.push(("x-amz-date", time.to_owned()));
    if let Some(token) = &keys.token {
        headers.push(("x-amz-security-token", token.clone()));
    }
    headers.sort();

    let names = Vec::from_iter(headers.iter().map(|(name, _)| *name)).join(";");
    let mut lines = String::new();
    for (name, value) in &headers {
        lines += &format!("{name}:{}\n", value.trim());
    }
    let canonical_request = format!("{method}\n{path}\n{query}\n{lines}\n{names}\n{payload}");

    let scope_parts = [&time[..8], region, "s3", "aws4_request"];
    let mut signing_key = format!("AWS4{}", keys.secret).into_bytes();
    for part in scope_parts {
        signing_key = hmac_sha256(&signing_key, part);
    }

    let scope = scope_parts.join("/");
    let digest = sha256(canonical_request.as_bytes());
    let text_to_sign = format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{digest}");
    let signature = hex(hmac_sha256(&signing_key, &text_to_sign));

    let id = &keys.id;
    let authorization = format!(
        "AWS4-HMAC-SHA256 Credential={id}/{scope},SignedHeaders={names},Signature={signature}"
    );
    headers.push(("authorization", authorization));
    headers
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The GET Object example in Amazon's documentation of header-based signing.
    #[test]
    fn the_documented_example_gives_the_documented_signature() {
        let keys = AccessKeys::new(
            "AKIAIOSFODNN7EXAMPLE",
            "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY",
            None,
        );
        let headers = vec![
            ("host", "examplebucket.s3.amazonaws.com".to_owned()),
            ("range", "bytes=0-9".to_owned()),
        ];
        let headers = signed(
            Unsigned {
                method: "GET",
                path: "/test.txt",
                query: "",
                headers,
                body: b"",
            },
            &keys,
            "us-east-1",
            "20130524T000000Z",
        );
        assert!(headers.last().unwrap().1.ends_with(
            "Signature=f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41"
        ));
    }
}

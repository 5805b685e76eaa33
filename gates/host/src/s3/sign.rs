//! AWS Signature Version 4, in headers, so that no key or token is ever part of an address.
//!
//! The crates that do this bring some seventy others, which every user would compile.

use ring::{digest, hmac};

use super::AccessKeys;
use crate::hash::hex;

/// Escapes all but what S3 leaves unreserved.
pub fn encode(text: &str, keep_slash: bool) -> String {
    crate::http::percent_encode(text, if keep_slash { b"-._~/" } else { b"-._~" })
}

fn sha256(bytes: &[u8]) -> String {
    hex(digest::digest(&digest::SHA256, bytes))
}

fn sign(key: &[u8], text: &str) -> Vec<u8> {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), text.as_bytes())
        .as_ref()
        .to_vec()
}

pub struct Unsigned<'a> {
    pub method: &'a str,
    /// Both already encoded, the query in sorted order.
    pub path: &'a str,
    pub query: &'a str,
    /// With lower-case names, `host` among them.
    pub headers: Vec<(&'a str, String)>,
    pub body: &'a [u8],
}

/// The request's headers, with those that sign it. `time` is `YYYYMMDDTHHMMSSZ`.
pub fn signed<'a>(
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
    headers.extend([
        ("x-amz-content-sha256", payload.clone()),
        ("x-amz-date", time.to_owned()),
    ]);
    headers.extend(
        keys.token
            .clone()
            .map(|token| ("x-amz-security-token", token)),
    );
    headers.sort();
    let names = headers
        .iter()
        .map(|(name, _)| *name)
        .collect::<Vec<_>>()
        .join(";");
    let listed: String = headers
        .iter()
        .map(|(name, value)| format!("{name}:{}\n", value.trim()))
        .collect();
    let canonical =
        sha256(format!("{method}\n{path}\n{query}\n{listed}\n{names}\n{payload}").as_bytes());
    let parts = [&time[..8], region, "s3", "aws4_request"];
    let key = parts
        .iter()
        .fold(format!("AWS4{}", keys.secret).into_bytes(), |key, part| {
            sign(&key, part)
        });
    let scope = parts.join("/");
    let signature = hex(sign(
        &key,
        &format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{canonical}"),
    ));
    headers.push((
        "authorization",
        format!(
            "AWS4-HMAC-SHA256 Credential={}/{scope},SignedHeaders={names},Signature={signature}",
            keys.id
        ),
    ));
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

//! The HTTP client, with the usual proxy variables and the system's certificates.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tracing::debug;
use ureq::http::{Response, Uri};
use ureq::tls::{Certificate, PemItem, RootCerts, TlsConfig};

use crate::env::Env;
use crate::files::{self, At};
use crate::proxy::proxy_for;

/// A request for a small object is nearly all waiting.
pub(crate) const REQUESTS_AT_ONCE: usize = 32;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const MOST_REDIRECTS: usize = 10;

#[derive(Debug, thiserror::Error)]
enum HttpError {
    #[error("it is redirected more than {MOST_REDIRECTS} times")]
    TooManyRedirects,
    /// The message leaves the value out, since it may hold a password.
    #[error("a proxy variable holds no valid address")]
    InvalidProxy,
    #[error("the CA bundle {} holds no certificate in PEM form", files::slashed(.0))]
    NoCertificate(PathBuf),
    #[error(transparent)]
    Request(ureq::Error),
}

impl From<HttpError> for io::Error {
    fn from(error: HttpError) -> io::Error {
        io::Error::other(error)
    }
}

/// The parts of a URL. All are empty for an invalid one, whose request then fails with the reason.
#[derive(Default)]
struct UrlParts {
    scheme: String,
    /// The host with any login and port.
    authority: String,
    host: String,
    path: String,
}

impl UrlParts {
    fn of(url: &str) -> UrlParts {
        let Ok(uri) = url.parse::<Uri>() else {
            return UrlParts::default();
        };

        let mut parts = UrlParts {
            path: uri.path().to_owned(),
            ..UrlParts::default()
        };
        if let Some(scheme) = uri.scheme_str() {
            parts.scheme = scheme.to_owned();
        }
        if let Some(authority) = uri.authority() {
            parts.authority = authority.as_str().to_owned();
            parts.host = authority.host().to_owned();
        }
        parts
    }
}

/// The value of a header, if it is there and is ASCII.
pub(crate) fn header<'a, Body>(response: &'a Response<Body>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// Sends a GET. Redirects are followed, each with the proxy for its own host.
pub fn get(url: &str, env: &Env) -> io::Result<Response<ureq::Body>> {
    let mut url = url.to_owned();
    for _ in 0..MOST_REDIRECTS {
        let response = agent(&url, env, None)?
            .get(&url)
            .call()
            .map_err(HttpError::Request)?;

        match header(&response, "location") {
            Some(location) if response.status().is_redirection() => {
                url = redirected(&url, location)
            }
            _ => return Ok(response),
        }
    }

    Err(HttpError::TooManyRedirects.into())
}

/// Asks a service a short question. With a token it is a POST without a body, and else a GET. Returns
/// the status and the body.
pub fn ask(
    url: &str,
    token: Option<&str>,
    env: &Env,
    limit: Duration,
) -> io::Result<(u16, String)> {
    let agent = agent(url, env, None)?;
    let response = match token {
        Some(token) => {
            let request = agent.post(url).config().timeout_global(Some(limit)).build();
            request
                .header("authorization", format!("Bearer {token}"))
                .send_empty()
        }
        None => {
            let request = agent.get(url).config().timeout_global(Some(limit)).build();
            request.header("accept", "application/json").call()
        }
    };

    let mut response = response.map_err(HttpError::Request)?;
    let body = response.body_mut().read_to_string();
    Ok((
        response.status().as_u16(),
        body.map_err(HttpError::Request)?,
    ))
}

fn redirected(from: &str, location: &str) -> String {
    let UrlParts {
        scheme,
        authority,
        path,
        ..
    } = UrlParts::of(from);

    if location.starts_with("http://") || location.starts_with("https://") {
        location.to_owned()
    } else if location.starts_with("//") {
        format!("{scheme}:{location}")
    } else if location.starts_with('/') {
        format!("{scheme}://{authority}{location}")
    } else {
        let folder = &path[..path.rfind('/').unwrap_or(0)];
        format!("{scheme}://{authority}{folder}/{location}")
    }
}

/// An agent for requests to the host of `url`. A status such as 404, or a redirect, is an answer
/// and no error. It trusts the certificates in `ca_bundle` beside the system's.
pub(crate) fn agent(url: &str, env: &Env, ca_bundle: Option<&Path>) -> io::Result<ureq::Agent> {
    let UrlParts { scheme, host, .. } = UrlParts::of(url);
    let mut config = ureq::Agent::config_builder()
        .http_status_as_error(false)
        .max_redirects(0)
        .max_idle_connections(REQUESTS_AT_ONCE)
        .max_idle_connections_per_host(REQUESTS_AT_ONCE)
        .timeout_connect(Some(CONNECT_TIMEOUT))
        .timeout_resolve(Some(CONNECT_TIMEOUT))
        .user_agent(concat!("xtask/", env!("CARGO_PKG_VERSION")));

    let proxy = proxy_for(&scheme, &host, env);
    config = match proxy {
        Some(address) => {
            debug!("the requests go through a proxy");
            let proxy = ureq::Proxy::new(address).map_err(|_| HttpError::InvalidProxy)?;
            config.proxy(Some(proxy))
        }
        None => {
            debug!("the requests use no proxy");
            config.proxy(None)
        }
    };

    // Reading the certificates takes milliseconds, which plain HTTP to a store nearby need not pay.
    if url.starts_with("https:") || proxy.is_some_and(|proxy| proxy.starts_with("https:")) {
        config = config.tls_config(tls_config(ca_bundle)?);
    }
    Ok(config.build().new_agent())
}

/// Trusts the system's certificates, or those that SSL_CERT_FILE and SSL_CERT_DIR name.
fn tls_config(ca_bundle: Option<&Path>) -> io::Result<TlsConfig> {
    let loaded = rustls_native_certs::load_native_certs();
    for error in &loaded.errors {
        debug!("passing over some certificates: {error}");
    }
    let mut roots: Vec<_> = loaded
        .certs
        .iter()
        .map(|found| Certificate::from_der(found).to_owned())
        .collect();
    if let Some(path) = ca_bundle {
        roots.extend(certificates_in(path)?);
    }

    #[allow(
        deprecated,
        reason = "it lacks post-quantum key exchange, and the provider that has it takes minutes \
                  to build"
    )]
    let provider = rustls::crypto::ring::default_provider();

    Ok(TlsConfig::builder()
        .root_certs(RootCerts::Specific(Arc::new(roots)))
        .unversioned_rustls_crypto_provider(Arc::new(provider))
        .build())
}

fn certificates_in(bundle: &Path) -> io::Result<Vec<Certificate<'static>>> {
    let pem = std::fs::read(bundle).at("read the CA bundle", bundle)?;

    let mut certificates = Vec::new();
    for item in ureq::tls::parse_pem(&pem).map_while(Result::ok) {
        if let PemItem::Certificate(certificate) = item {
            certificates.push(certificate);
        }
    }

    if certificates.is_empty() {
        return Err(HttpError::NoCertificate(bundle.to_owned()).into());
    }
    Ok(certificates)
}

/// What a part of a URL must escape: all but RFC 3986's unreserved characters.
pub const URL_PART: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');
/// As [`URL_PART`], for a path, which keeps its slashes.
pub const URL_PATH: &AsciiSet = &URL_PART.remove(b'/');

/// Percent-encodes the characters of `set`, and all that are not ASCII.
pub fn url_encode(text: &str, set: &'static AsciiSet) -> String {
    utf8_percent_encode(text, set).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_unreserved_characters_stay() {
        assert_eq!(
            url_encode("aZ9-._~/ +é", URL_PART),
            "aZ9-._~%2F%20%2B%C3%A9"
        );
        assert_eq!(url_encode("a/b%", URL_PATH), "a/b%25");
    }
}

//! The HTTP client, with the usual proxy variables and the system's certificates.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use ureq::http::{Response, Uri};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use super::env::Env;
use super::proxy::proxy_for;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const MOST_REDIRECTS: usize = 10;

/// Follows redirects, each with the proxy for its own host.
pub fn get(url: &str, env: &Env) -> io::Result<Response<ureq::Body>> {
    let mut url = url.to_owned();
    for _ in 0..MOST_REDIRECTS {
        let response = agent(&url, env)?
            .get(&url)
            .call()
            .map_err(io::Error::other)?;
        match response
            .headers()
            .get("location")
            .and_then(|location| location.to_str().ok())
        {
            Some(location) if response.status().is_redirection() => {
                url = redirected(&url, location)
            }
            _ => return Ok(response),
        }
    }

    Err(io::Error::other(format!(
        "it is redirected more than {MOST_REDIRECTS} times"
    )))
}

fn redirected(from: &str, location: &str) -> String {
    let uri: Uri = from.parse().unwrap_or_default();
    let scheme = uri.scheme_str().unwrap_or_default();
    let host = uri.authority().map_or("", |host| host.as_str());
    if location.starts_with("http://") || location.starts_with("https://") {
        location.to_owned()
    } else if location.starts_with("//") {
        format!("{scheme}:{location}")
    } else if location.starts_with('/') {
        format!("{scheme}://{host}{location}")
    } else {
        format!(
            "{scheme}://{host}{}/{location}",
            uri.path().rsplit_once('/').unwrap_or_default().0
        )
    }
}

/// An agent for requests to the host of `url`. A status such as 404, or a redirect, is an answer and no error.
pub(crate) fn agent(url: &str, env: &Env) -> io::Result<ureq::Agent> {
    let mut config = ureq::Agent::config_builder()
        .http_status_as_error(false)
        .timeout_connect(Some(CONNECT_TIMEOUT));
    config = config
        .timeout_resolve(Some(CONNECT_TIMEOUT))
        .user_agent(concat!("xtask/", env!("CARGO_PKG_VERSION")));
    let uri: Uri = url.parse().unwrap_or_default();
    let proxy = proxy_for(
        uri.scheme_str().unwrap_or_default(),
        uri.host().unwrap_or_default(),
        env,
    );

    // The message leaves the value out, since it may hold a password.
    let invalid = |_| io::Error::other("a proxy variable holds no valid address");
    config = config
        .max_redirects(0)
        .proxy(proxy.map(ureq::Proxy::new).transpose().map_err(invalid)?);

    // Reading the certificates takes milliseconds, which plain HTTP to a store nearby need not pay.
    if url.starts_with("https:") || proxy.is_some_and(|proxy| proxy.starts_with("https:")) {
        // This honours SSL_CERT_FILE and SSL_CERT_DIR.
        let roots = rustls_native_certs::load_native_certs()
            .certs
            .iter()
            .map(|found| Certificate::from_der(found).to_owned())
            .collect();
        let tls = TlsConfig::builder().root_certs(RootCerts::Specific(Arc::new(roots)));
        #[allow(
            deprecated,
            reason = "it lacks post-quantum key exchange, and the provider that has it takes minutes to build"
        )]
        let provider = rustls::crypto::ring::default_provider();
        config = config.tls_config(
            tls.unversioned_rustls_crypto_provider(Arc::new(provider))
                .build(),
        );
    }

    Ok(config.build().new_agent())
}

/// Leaves letters, digits and the `kept` characters as they are.
pub fn percent_encode(text: &str, kept: &[u8]) -> String {
    let mut encoded = String::new();
    for byte in text.bytes() {
        if byte.is_ascii_alphanumeric() || kept.contains(&byte) {
            encoded.push(char::from(byte));
        } else {
            encoded += &format!("%{byte:02X}");
        }
    }
    encoded
}

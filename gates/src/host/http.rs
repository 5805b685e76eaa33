//! The HTTP client, with the usual proxy variables and the system's certificates.

use std::sync::Arc;
use std::time::Duration;

use ureq::tls::{Certificate, RootCerts, TlsConfig};

pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

fn is_loopback(url: &str) -> bool {
    let host = url.parse::<ureq::http::Uri>().ok().and_then(|uri| uri.host().map(str::to_owned)).unwrap_or_default();
    host == "localhost"
        || host.trim_matches(['[', ']']).parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback())
}

/// An agent for requests to `url`. A status such as 404 is an answer, not an error.
pub(crate) fn agent(url: &str, follow_redirects: bool) -> ureq::Agent {
    let mut config = ureq::Agent::config_builder().http_status_as_error(false).timeout_connect(Some(CONNECT_TIMEOUT));
    config = config.timeout_resolve(Some(CONNECT_TIMEOUT)).user_agent(concat!("xtask/", env!("CARGO_PKG_VERSION")));
    if is_loopback(url) {
        config = config.proxy(None);
    }
    if !follow_redirects {
        config = config.max_redirects(0);
    }
    // Reading the certificates takes milliseconds, which plain HTTP to a store nearby need not pay.
    if url.starts_with("https:") || follow_redirects {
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
        config = config.tls_config(tls.unversioned_rustls_crypto_provider(Arc::new(provider)).build());
    }
    config.build().new_agent()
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

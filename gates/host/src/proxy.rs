//! The proxy variables, as curl reads them.

use std::net::IpAddr;

use crate::env::Env;

/// The proxy for a request, if it has one. Unlike curl, this never uses a proxy for the machine
/// itself.
pub(super) fn proxy_for<'a>(scheme: &str, host: &str, env: &'a Env) -> Option<&'a str> {
    let host = host
        .trim_matches(['[', ']'])
        .trim_end_matches('.')
        .to_lowercase();
    if is_loopback(&host)
        || in_either_case(env, "no_proxy").is_some_and(|list| is_listed(&host, list))
    {
        return None;
    }

    // A web server sets HTTP_PROXY from a request's header, so that spelling is not trusted.
    let own = if scheme == "https" {
        in_either_case(env, "https_proxy")
    } else {
        env.text("http_proxy")
    };

    own.or_else(|| in_either_case(env, "all_proxy"))
}

/// A variable by its lower-case name, or else by its upper-case one.
fn in_either_case<'a>(env: &'a Env, name: &str) -> Option<&'a str> {
    env.text(name).or_else(|| env.text(&name.to_uppercase()))
}

fn is_loopback(host: &str) -> bool {
    host == "localhost"
        || host
            .parse::<IpAddr>()
            .is_ok_and(|address| address.is_loopback())
}

/// Whether the value of `no_proxy` covers a host.
fn is_listed(host: &str, list: &str) -> bool {
    if list.trim() == "*" {
        return true;
    }

    let mut entries = list
        .split([',', ' ', '\t'])
        .filter(|entry| !entry.is_empty());
    match host.parse() {
        Ok(address) => entries.any(|entry| is_in_network(address, entry)),
        Err(_) => entries.any(|entry| is_in_domain(host, &entry.trim_matches('.').to_lowercase())),
    }
}

fn is_in_domain(host: &str, domain: &str) -> bool {
    host.strip_suffix(domain)
        .is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

/// `network` is an address, or one with the number of its bits that count.
fn is_in_network(address: IpAddr, network: &str) -> bool {
    let (start, counted) = network.split_once('/').unwrap_or((network, "128"));

    // The differing bits are moved to the top, so that one count serves both kinds of address.
    let (differing, width) = match (address, start.trim_matches(['[', ']']).parse()) {
        (IpAddr::V4(address), Ok(IpAddr::V4(start))) => {
            (u128::from(address.to_bits() ^ start.to_bits()) << 96, 32)
        }
        (IpAddr::V6(address), Ok(IpAddr::V6(start))) => (address.to_bits() ^ start.to_bits(), 128),
        _ => return false,
    };

    counted
        .parse()
        .is_ok_and(|counted: u32| differing.leading_zeros() >= counted.min(width))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_takes_domains_addresses_and_networks() {
        let list = "localhost, .corp.test,Other.test. 10.1.0.0/16,192.168.0.7,fd00::/8";
        for host in [
            "corp.test",
            "s3.corp.test",
            "a.other.test",
            "10.1.200.3",
            "192.168.0.7",
            "fd12::1",
        ] {
            assert!(is_listed(host, list), "{host}");
        }

        for host in [
            "notcorp.test",
            "corp.test.example",
            "10.2.0.1",
            "192.168.0.70",
            "fe80::1",
        ] {
            assert!(!is_listed(host, list), "{host}");
        }

        assert!(is_listed("any.test", "*") && !is_listed("any.test", "*,x"));
    }

    #[test]
    fn each_scheme_has_its_own_variable() {
        let mut env = Env::default();
        env.set("HTTPS_PROXY", "secure");
        assert_eq!(
            [
                proxy_for("https", "a.test", &env),
                proxy_for("http", "a.test", &env)
            ],
            [Some("secure"), None]
        );

        env.set("ALL_PROXY", "any");
        assert_eq!(
            [
                proxy_for("http", "a.test", &env),
                proxy_for("http", "[::1]", &env)
            ],
            [Some("any"), None]
        );
    }
}

//! Where a request to the proxy is going, and the addresses that no grant opens.

use std::net::SocketAddr;

use hyper::{Method, StatusCode, Uri};
use rights::Host;

/// What the command is answered instead.
pub struct Refusal(pub StatusCode, pub String);

pub fn forbidden(cause: impl ToString) -> Refusal {
    Refusal(StatusCode::FORBIDDEN, cause.to_string())
}

pub fn failed(cause: impl ToString) -> Refusal {
    Refusal(StatusCode::BAD_GATEWAY, cause.to_string())
}

/// The host and the port that a request is for.
pub fn target(method: &Method, uri: &Uri) -> Result<(Host, u16), Refusal> {
    let bad = |cause: &str| Refusal(StatusCode::BAD_REQUEST, cause.into());
    let port = match (method, uri.scheme_str()) {
        // It would echo the credentials of the next proxy.
        (&Method::TRACE, _) => return Err(forbidden("TRACE is refused")),
        (&Method::CONNECT, None) => uri.port_u16().ok_or_else(|| bad("CONNECT needs a port"))?,
        (method, Some("http")) if method != Method::CONNECT => uri.port_u16().unwrap_or(80),
        _ => return Err(bad("ask for a whole http URL, or use CONNECT")),
    };
    Ok((Host::wanted(uri.host().unwrap_or_default(), port).map_err(|cause| bad(&cause))?, port))
}

/// Of the addresses of a granted name, those that may be dialled. Whoever owns a name chooses them.
pub fn reachable(
    name: &str,
    addresses: impl Iterator<Item = SocketAddr>,
) -> Result<Vec<SocketAddr>, Refusal> {
    let kept: Vec<_> = addresses
        .filter(|address| {
            !address.ip().to_canonical().is_loopback() && Host::check_address(address.ip()).is_ok()
        })
        .collect();
    if kept.is_empty() { Err(leads_home(name)) } else { Ok(kept) }
}

pub fn leads_home(name: &str) -> Refusal {
    forbidden(format!(
        "{name} leads to loopback or a link-local address. For a service of the user's, ask for: port N"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_is_for_the_host_that_would_be_dialled() {
        for (method, uri, wanted) in [
            (Method::GET, "http://Pkg.Example./a", Some("pkg.example 80")),
            (Method::GET, "http://pkg.example@other/a", Some("other 80")),
            (Method::GET, "http://pkg.example:80@other:81/", Some("other:81 81")),
            (Method::CONNECT, "[::1]:443", Some("[::1] 443")),
            (Method::CONNECT, "pkg.example", None),
            (Method::CONNECT, "pkg.example:0", None),
            (Method::CONNECT, "*.example:443", None),
            (Method::GET, "/a", None),
            (Method::GET, "ftp://pkg.example/", None),
            (Method::TRACE, "http://pkg.example/", None),
        ] {
            let found =
                target(&method, &uri.parse().unwrap()).ok().map(|(host, port)| format!("{host} {port}"));
            assert_eq!(found.as_deref(), wanted, "{uri}");
        }
    }

    #[test]
    fn a_name_leads_neither_to_loopback_nor_to_a_link_local_address() {
        let check = |ips: &[&str]| {
            reachable("name", ips.iter().map(|ip| SocketAddr::new(ip.parse().unwrap(), 80))).ok()
        };
        for ip in [
            "127.0.0.1",
            "127.9.9.9",
            "::1",
            "::ffff:127.0.0.1",
            "0.0.0.0",
            "::",
            "169.254.169.254",
            "fe80::1",
            "fd00:ec2::254",
        ] {
            assert_eq!(check(&[ip]), None, "{ip}");
            assert_eq!(check(&[ip, "192.0.2.7"]), Some(vec!["192.0.2.7:80".parse().unwrap()]));
        }
    }
}

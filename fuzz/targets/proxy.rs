//! A request line for the proxy: a grant opens it only if the name to be dialled is the granted one.

#![no_main]

#[path = "../../cmd/netfs/destination.rs"]
#[allow(dead_code, reason = "only netfs dials")]
mod destination;

use rights::{Grant, Host};

libfuzzer_sys::fuzz_target!(|line: &str| {
    let Some((Ok(method), Ok(uri))) = line.trim().split_once(' ').map(|(a, b)| (a.parse(), b.parse())) else {
        return;
    };
    let Ok((host, port)) = destination::target(&method, &uri) else { return };
    assert!(host.name().chars().all(|c| c.is_ascii_alphanumeric() || "-_.:".contains(c)));
    assert!(host.allows(host.name(), port));
    assert_eq!(Grant::Host(host.clone()).to_string().parse(), Ok(Grant::Host(host.clone())));
    let granted: Host = "pkg.example".parse().unwrap();
    assert_eq!(granted.allows(host.name(), port), host.name() == "pkg.example" && [80, 443].contains(&port));
});

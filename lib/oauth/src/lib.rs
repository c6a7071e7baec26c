//! What every login through a browser needs: the port to which the browser returns, and a file for the tokens.
//! Knows nothing of any one service.

mod file;
mod redirect;
mod renewal;

use std::net::IpAddr;

use anyhow::{Context, Result, ensure};
use url::Url;

pub use file::{load, remove, save};
pub use redirect::{Redirect, deliver, parameter};
pub use renewal::{begin_renewal, finish_renewals};

/// Fails unless `url` is https or on this machine. Tokens must not cross a network in the clear, and a browser must be
/// given nothing but a web page.
pub fn check_secure(what: &str, url: &str) -> Result<()> {
    let url = Url::parse(url).with_context(|| format!("{what} is not a URL"))?;
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let is_local = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    ensure!(
        url.scheme() == "https" || url.scheme() == "http" && is_local,
        "a login needs {what} to be https"
    );
    Ok(())
}

#[test]
fn only_https_and_loopback_are_secure() {
    for url in ["https://a.invalid/", "http://localhost:1/", "http://127.0.0.1/", "http://[::1]/"] {
        assert!(check_secure("it", url).is_ok(), "{url}");
    }
    for url in ["http://a.invalid/", "http://localhost.invalid/", "file:///etc/passwd", "--help"] {
        assert!(check_secure("it", url).is_err(), "{url}");
    }
}

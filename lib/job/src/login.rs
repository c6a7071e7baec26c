//! What netfs asks of elevated: a secret, the user's ssh, or a signature.
//!
//! A connection carries a [`Request`] and its answer, each a line of JSON. It has no name in any file system: netfs
//! sends one end to execfs over their socket pair, and execfs passes it on to elevated over theirs.

use std::os::fd::AsFd;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;

use crate::handover;
use crate::ssh::Ssh;

/// What a tool in the sandbox is given where it wants to see a token. It opens nothing.
pub const STAND_IN: &str = "ollie-stand-in-for-a-login";
/// Where `ollie-tool ssh` asks netfs for the user's ssh.
pub const SSH_PATH: &str = "/ssh";
/// Where commands find netfs on their loopback. Linux gives out no port this high by itself.
pub const PROXY_PORT: u16 = 61080;
/// In a sandbox whose commits cannot be signed, this variable says why.
pub const UNSIGNED: &str = "OLLIE_UNSIGNED";
/// Most use of these needs no login, so none is offered there merely because the user has one.
pub const PUBLIC_REGISTRIES: [&str; 2] = ["registry.npmjs.org", "crates.io"];
/// The most bytes in a request or an answer.
const MAX_LINE: u64 = 8 << 20;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Secret(Target),
    /// Whether the settings of gh or of a package manager hold a login for that host.
    IsConfigured(Target),
    Ssh(Ssh),
    /// The text of a commit or a tag.
    Sign(Vec<u8>),
}

/// Where a request goes that needs a secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    pub is_tls: bool,
    /// In lower case, and without brackets.
    pub host: String,
    pub port: u16,
    /// It starts with `/`, and has no query. For git it is the repository's, without `/info/refs` or the like.
    pub path: String,
    /// The request is one of git's or of LFS.
    pub is_git: bool,
}

/// It has no `Debug`, so that it cannot slip into a log.
#[derive(Clone, Serialize, Deserialize)]
pub struct Secret {
    /// The value of `Authorization`.
    pub header: String,
    /// What no reply may repeat: the token or the password, and its Basic form.
    pub masks: Vec<String>,
    /// Where the user keeps it, in words for a message.
    pub source: String,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Signature {
    /// In ASCII armour.
    Made(String),
    /// The object is to stay unsigned, for this reason.
    Withheld(String),
}

/// What execfs writes to netfs's `trust`, in DER. It has no `Debug`, so that the key cannot slip into a log.
#[derive(Serialize, Deserialize)]
pub struct Trust {
    /// The key of the authority that the sandbox trusts.
    pub key: Vec<u8>,
    /// The certificates against which real servers are checked.
    pub roots: Vec<Vec<u8>>,
}

/// One end of a connection between netfs and elevated. Errors are sentences for the person.
pub struct Connection(pub BufReader<UnixStream>);

impl Connection {
    pub fn new(stream: std::os::unix::net::UnixStream) -> Result<Self, String> {
        Ok(Self(BufReader::new(UnixStream::from_std(stream).map_err(broken)?)))
    }

    pub async fn send(&mut self, message: &impl Serialize) -> Result<(), String> {
        let line = serde_json::to_string(message).map_err(broken)? + "\n";
        self.0.write_all(line.as_bytes()).await.map_err(broken)
    }

    pub async fn receive<T: DeserializeOwned>(&mut self) -> Result<T, String> {
        let mut line = Vec::new();
        (&mut self.0).take(MAX_LINE).read_until(b'\n', &mut line).await.map_err(broken)?;
        // The parser's own message could quote a secret.
        serde_json::from_slice(&line).map_err(|_| broken("a message was cut short or malformed"))
    }

    async fn ask<T: DeserializeOwned>(pair: impl AsFd, request: Request) -> Result<(T, Self), String> {
        let mut connection = Self::new(handover::dial(pair).map_err(broken)?)?;
        connection.send(&request).await?;
        let answer: Result<T, String> = connection.receive().await?;
        Ok((answer?, connection))
    }
}

fn broken(cause: impl std::fmt::Display) -> String {
    format!("the connection between netfs and elevated failed: {cause}")
}

/// Returns the user's secret for `target`. The error says where it was looked for, and how to store one.
/// This may start several programs, so the caller should remember it. `pair` is netfs's socket pair to execfs.
pub async fn secret(pair: impl AsFd, target: Target) -> Result<Secret, String> {
    Ok(Connection::ask(pair, Request::Secret(target)).await?.0)
}

/// Tells whether the settings of gh or of a package manager hold a login for the target's host.
pub async fn is_configured(pair: impl AsFd, target: Target) -> Result<bool, String> {
    Ok(Connection::ask(pair, Request::IsConfigured(target)).await?.0)
}

/// Starts the user's ssh, and returns the connection, which from then on is that program's.
pub async fn ssh(pair: impl AsFd, ssh: Ssh) -> Result<Connection, String> {
    Ok(Connection::ask::<()>(pair, Request::Ssh(ssh)).await?.1)
}

/// Has a commit or a tag signed, if it is in the user's own name.
pub async fn sign(pair: impl AsFd, object: Vec<u8>) -> Result<Signature, String> {
    Ok(Connection::ask(pair, Request::Sign(object)).await?.0)
}

//! What git runs in a sandbox in place of ssh. It has netfs join it to the user's own ssh, which runs outside.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, ensure};
use bytes::BytesMut;
use job::login::{PROXY_PORT, SSH_PATH};
use job::{Output, Ssh};

/// This is ssh's own status for a failure to connect.
const FAILED: u8 = 255;
const CHUNK: usize = 64 << 10;

/// `words` are the arguments that git gives OpenSSH.
pub fn main(words: &[String]) -> ExitCode {
    let status = Ssh::parse(words).and_then(|ssh| relay(&ssh)).unwrap_or_else(|error| {
        eprintln!("ollie's proxy: {}", text::plain(&format!("{error:#}")));
        FAILED
    });
    status.into()
}

/// Returns the exit status of the user's ssh.
fn relay(ssh: &Ssh) -> Result<u8> {
    let mut to_netfs = TcpStream::connect((Ipv4Addr::LOCALHOST, PROXY_PORT)).context("cannot connect")?;
    to_netfs.set_nodelay(true)?;
    to_netfs.write_all(
        format!("GET {SSH_PATH} HTTP/1.1\r\nconnection: upgrade\r\nupgrade: ssh\r\n\r\n").as_bytes(),
    )?;
    let mut from_netfs = BufReader::new(to_netfs.try_clone()?);
    let head = from_netfs.by_ref().lines().take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
    let status = head.collect::<io::Result<Vec<_>>>()?.into_iter().next().unwrap_or_default();
    ensure!(status.split(' ').nth(1) == Some("101"), "it answers {status:?}");
    writeln!(to_netfs, "{}", serde_json::to_string(ssh)?)?;
    std::thread::spawn(move || {
        // These fail once netfs has closed the connection, and its last frame says why it did.
        io::copy(&mut io::stdin(), &mut to_netfs).ok();
        to_netfs.shutdown(Shutdown::Write).ok();
    });
    let (mut unread, mut piece, mut stdout) = (BytesMut::new(), vec![0; CHUNK], io::stdout().lock());
    loop {
        match Output::decode(&mut unread).map_err(|cause| anyhow!("{cause}"))? {
            Some(Output::Stdout(data)) => stdout.write_all(&data).and_then(|()| stdout.flush())?,
            Some(Output::Stderr(data)) => io::stderr().write_all(&data)?,
            Some(Output::Note(_) | Output::Ask(_)) => {}
            Some(Output::Exit(status)) => return Ok(status.try_into().unwrap_or(FAILED)),
            None => {
                let count = from_netfs.read(&mut piece)?;
                ensure!(count > 0, "the connection ended before ssh did");
                unread.extend_from_slice(&piece[..count]);
            }
        }
    }
}

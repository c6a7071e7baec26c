//! The one way in on which commands run unconfined: connections that elevated sends over its socket pair.

use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::sync::Arc;

use ninep::Attach;
use tokio::io::Interest;
use tokio::net::UnixStream;

use crate::machine::Machine;
use crate::tree::Root;

/// Serves until the pair on standard input is closed.
pub async fn serve(machine: Machine) -> anyhow::Result<()> {
    let root = Root::node(machine.for_elevated());
    let attach: Attach = Arc::new(move |_| Ok(root.clone()));
    let pair = std::os::unix::net::UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    pair.set_nonblocking(true)?;
    let pair = UnixStream::from_std(pair)?;
    loop {
        let stream = match pair.async_io(Interest::READABLE, || job::handover::accept(&pair)).await {
            // Out of descriptors, most likely. elevated sees its connection close.
            Err(error) if error.kind() == ErrorKind::ConnectionAborted => continue,
            stream => stream?,
        };
        let (input, output) = ninep::transport(stream)?;
        tokio::spawn(ninep::serve(attach.clone(), input, output));
    }
}

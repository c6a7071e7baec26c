//! netfs is the proxy through which a sandbox's commands reach the hosts that are granted. It holds no file
//! of the user's, and knows nothing of sessions: its client writes which hosts and logins are granted.

mod access;
mod body;
mod command;
mod destination;
mod dial;
mod login;
mod own;
mod proxy;
mod secrets;
mod sign;
mod ssh;
mod state;
mod tls;
mod tree;
mod verifier;

use std::io;
use std::net::Ipv4Addr;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;
use ninep::Directory;
use settings::Settings;
use state::State;
use tokio::io::Interest;
use tokio::net::{TcpListener, TcpStream};

service::flags! {
    /// Be an HTTP proxy to the hosts that are written to ctl.
    struct Flags {
        /// take proxy connections on this port of 127.0.0.1
        #[argh(option)]
        port: Option<u16>,
        /// take them from the socket pair on standard input, and serve 9P on standard output, as execfs arranges
        #[argh(switch)]
        paired: bool,
    }
}

pub fn main() -> ExitCode {
    service::main(|flags: Flags| {
        let settings = Settings::load()?;
        let [resolver, _] = service::network_paths(&settings);
        let paths = [("RESOLVER", &resolver[..]), ("CERTIFICATES", &[])];
        let state = Arc::new(State::default());
        if flags.paired {
            service::confine(&settings, &paths, || Ok(()))?;
            return service::block_on(serve_execfs(state));
        }
        let port = flags.port.context("give --port, on which proxy connections are taken")?;
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .with_context(|| format!("cannot listen on port {port}"))?;
        listener.set_nonblocking(true)?;
        let endpoint = service::confine(&settings, &paths, || flags.listen(&settings))?;
        service::block_on(async {
            tokio::select! {
                ended = endpoint.serve(state.clone().into_node()) => ended,
                ended = serve_port(listener.try_into()?, state) => ended,
            }
        })
    })
}

async fn serve_port(listener: TcpListener, state: Arc<State>) -> anyhow::Result<()> {
    loop {
        tokio::spawn(proxy::serve(listener.accept().await?.0, state.clone(), None));
    }
}

/// Serves until execfs closes either of its two sockets.
async fn serve_execfs(state: Arc<State>) -> anyhow::Result<()> {
    let connection = io::stdout().as_fd().try_clone_to_owned()?;
    let mut files = tokio::spawn(service::serve_connection(connection.into(), state.clone().into_node()));
    let pair = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    pair.set_nonblocking(true)?;
    let pair = tokio::net::UnixStream::from_std(pair)?;
    loop {
        let (_, descriptors) = tokio::select! {
            ended = &mut files => return ended?,
            message = pair.async_io(Interest::READABLE, || job::handover::receive(&pair)) => match message {
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(()),
                message => message?,
            },
        };
        // Fewer arrive when this process is out of descriptors. The command then sees its connection close.
        if let Ok([client, lifeline]) = <[_; 2]>::try_from(descriptors) {
            let lifeline = tokio::net::UnixStream::from_std(lifeline.into())?;
            tokio::spawn(proxy::serve(TcpStream::from_std(client.into())?, state.clone(), Some(lifeline)));
        }
    }
}

//! mcpfs serves the tools of MCP servers as files. It runs no program itself, and all that it knows of
//! a session is the name in which that attaches.

mod config;
mod context;
mod courier;
mod handshake;
mod life;
mod login;
mod projects;
mod redirect;
mod registry;
mod secrets;
mod server;
mod tokens;
mod tool;
mod transport;
mod tree;
mod vitals;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;
use service::Endpoint;
use settings::Settings;
use tokio::signal::unix::{SignalKind, signal};

use registry::Registry;

/// Serve the tools of the MCP servers in ~/.config/ollie/mcp.json.
#[derive(argh::FromArgs)]
struct Flags {
    /// the socket to listen on; by default mcpfs in the runtime directory
    #[argh(option)]
    listen: Option<PathBuf>,
    /// serve one connection on standard input and output
    #[argh(switch)]
    stdio: bool,
}

pub fn main() -> ExitCode {
    let flags: Flags = argh::from_env();
    service::main("mcpfs", || {
        let settings = Settings::load()?;
        let courier = courier::Courier::hire(config::path(&settings))?;
        let [resolver, certificates] = service::network_paths(&settings);
        let tokens = [tokens::dir(&settings)];
        settings::make_private_dir(&tokens[0])
            .with_context(|| format!("cannot make {}", tokens[0].display()))?;
        let paths = [("RESOLVER", &resolver[..]), ("CERTIFICATES", &certificates), ("TOKENS", &tokens)];
        let listen = || Endpoint::new(&settings, "mcpfs", flags.listen.as_deref(), flags.stdio);
        let endpoint = service::confine(&settings, "mcpfs", &paths, listen)?;
        service::block_on(async {
            let registry = Arc::new(Registry::new(settings, courier));
            let context = registry.context.clone();
            let mut terminate = signal(SignalKind::terminate())?;
            registry.current();
            let outcome = tokio::select! {
                outcome = endpoint.serve_each(move |who| Ok(tree::root(&registry, who))) => outcome,
                _ = terminate.recv() => Ok(()),
            };
            context.stop().await;
            outcome
        })
    })
}

//! mcpfs serves the tools, resources and prompts of MCP servers as files. It runs no program itself. It knows a session by the
//! name in which that attaches, and asks sessionfs what a server must not do for it.

mod config;
mod context;
mod courier;
mod entry;
mod handshake;
mod life;
mod limited;
mod login;
mod own_files;
mod policy;
mod projects;
mod prompt;
mod registry;
mod resource;
mod resource_files;
mod revocation;
mod secrets;
mod server;
mod spec;
mod sse;
mod tokens;
mod tool;
mod transport;
mod tree;
mod user;
mod vitals;

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;
use settings::Settings;
use tokio::signal::unix::{SignalKind, signal};

use registry::Registry;

service::flags! {
    /// Serve the tools of the MCP servers in ~/.config/ollie/mcp.json.
    struct Flags {}
}

pub fn main() -> ExitCode {
    service::main(|flags: Flags| {
        let settings = Settings::load()?;
        let courier = courier::Courier::hire(config::path(&settings))?;
        let [resolver, certificates] = service::network_paths(&settings);
        let tokens = [tokens::dir(&settings)];
        settings::make_private_dir(&tokens[0])
            .with_context(|| format!("cannot make {}", tokens[0].display()))?;
        let paths = [("RESOLVER", &resolver[..]), ("CERTIFICATES", &certificates), ("TOKENS", &tokens)];
        let endpoint = service::confine(&settings, &paths, || flags.listen(&settings))?;
        service::block_on(async {
            let registry = Arc::new(Registry::new(settings, courier));
            let context = registry.context.clone();
            let mut terminate = signal(SignalKind::terminate())?;
            registry.current();
            let outcome = tokio::select! {
                outcome = endpoint.serve_each(move |who| Ok(tree::root(&registry, who))) => outcome,
                _ = terminate.recv() => Ok(()),
            };
            oauth::finish_renewals().await;
            context.stop().await;
            outcome
        })
    })
}

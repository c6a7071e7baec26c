//! sessionfs serves `session/` and `tr/`: it runs the agent loop and keeps the journals. It reaches
//! models, tools and commands only as other servers' files.

mod hub;
mod procs;
mod rights;
mod session;
mod setup;
mod store;
mod transcripts;
mod tree;
mod turn;
mod views;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use hub::Hub;
use service::Endpoint;
use settings::Settings;

/// Serve sessions. The other servers are found by their names in the runtime directory.
#[derive(argh::FromArgs)]
struct Flags {
    /// the socket to listen on; by default sessionfs in the runtime directory
    #[argh(option)]
    listen: Option<PathBuf>,
    /// serve one connection on standard input and output
    #[argh(switch)]
    stdio: bool,
    /// where the namespace is mounted; without this, tools get no $OLLIE
    #[argh(option)]
    mount: Option<PathBuf>,
}

fn main() -> ExitCode {
    let flags: Flags = argh::from_env();
    service::main("sessionfs", || {
        let settings = Settings::load()?;
        let hub = Hub::open(settings, flags.mount)?;
        let paths =
            [("SESSIONS", &hub.dirs()[..]), ("TRANSCRIPTS", std::slice::from_ref(&hub.transcripts.dir))];
        let listen = || Endpoint::new(&hub.settings, "sessionfs", flags.listen.as_deref(), flags.stdio);
        let endpoint = service::confine(&hub.settings, "sessionfs", &paths, listen)?;
        service::block_on(async {
            tokio::spawn(hub.clone().sweep());
            for session in hub.all().into_iter().filter(|it| it.summary(|it| it.trail.open.is_some())) {
                tokio::spawn(turn::checkpoint::recover(session));
            }
            endpoint.serve_each(Arc::new(move |user| tree::attach(&hub, user))).await
        })
    })
}

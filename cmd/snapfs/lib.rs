//! snapfs serves the trees of checkpoints, read-only. It knows nothing of sessions, and runs nothing.

mod snapshot;
mod tree;

use std::path::PathBuf;
use std::process::ExitCode;

use ninep::{Error, ReadOnly};
use service::{Endpoint, Principal};
use settings::Settings;

/// Serve each checkpoint as PROJECT/SESSION/NUMBER/before and after.
#[derive(argh::FromArgs)]
struct Flags {
    /// the socket to listen on; by default snapfs in the runtime directory
    #[argh(option)]
    listen: Option<PathBuf>,
    /// serve one connection on standard input and output
    #[argh(switch)]
    stdio: bool,
}

pub fn main() -> ExitCode {
    let flags: Flags = argh::from_env();
    service::main("snapfs", || {
        let settings = Settings::load()?;
        let stores = settings.state_dir().join(store::STORES);
        settings::make_private_dir(&stores)?;
        let listen = || Endpoint::new(&settings, "snapfs", flags.listen.as_deref(), flags.stdio);
        let endpoint =
            service::confine(&settings, "snapfs", &[("STORES", std::slice::from_ref(&stores))], listen)?;
        let root = ReadOnly::wrap(tree::root(stores));
        service::block_on(endpoint.serve_each(move |who| match who {
            Principal::Person(_) => Ok(root.clone()),
            Principal::Agent { .. } => {
                Err(Error::denied("an agent finds its own checkpoints in its session's turn/"))
            }
        }))
    })
}

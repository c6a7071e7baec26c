//! Serves the model providers as files. It is the only program that holds keys, and knows nothing of
//! sessions or tools.

mod complete;
mod generate;
mod route;
mod tree;

use std::path::PathBuf;
use std::process::ExitCode;

use argh::FromArgs;
use ninep::Directory;
use service::Endpoint;
use settings::Settings;

/// Serve ollie's model backends over 9P.
#[derive(FromArgs)]
struct Flags {
    /// the socket to listen on (default: backendfs in the runtime directory)
    #[argh(option)]
    listen: Option<PathBuf>,
    /// serve one client on standard input and output
    #[argh(switch)]
    stdio: bool,
}

fn main() -> ExitCode {
    let flags: Flags = argh::from_env();
    service::main("backendfs", || {
        let settings = Settings::load_with_secrets()?;
        let endpoint = Endpoint::new(&settings, "backendfs", flags.listen.as_deref(), flags.stdio)?;
        service::raise_file_limit()?;
        service::block_on(endpoint.serve(tree::Root::new(settings).into_node()))
    })
}

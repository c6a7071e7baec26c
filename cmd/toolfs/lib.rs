//! toolfs serves the tools and what their headers say. It never runs one, and knows nothing of sessions.

mod catalog;
mod tree;

use std::path::PathBuf;
use std::process::ExitCode;

use layers::Overlay;
use service::Endpoint;
use settings::{Settings, shipped};

/// Serve t/ and tools: the tools in OLLIE_TOOLS_PATH, over the shipped ones.
#[derive(argh::FromArgs)]
struct Flags {
    /// the socket to listen on; by default toolfs in the runtime directory
    #[argh(option)]
    listen: Option<PathBuf>,
    /// serve one connection on standard input and output
    #[argh(switch)]
    stdio: bool,
}

pub fn main() -> ExitCode {
    let flags: Flags = argh::from_env();
    service::main("toolfs", || {
        let settings = Settings::load()?;
        let dirs = settings.search_path("OLLIE_TOOLS_PATH", "tools");
        let tools = Overlay::new("t", &dirs, shipped::scripts(&shipped::TOOLS)?)?;
        let listen = || Endpoint::new(&settings, "toolfs", flags.listen.as_deref(), flags.stdio);
        let endpoint =
            service::confine(&settings, "toolfs", &[("OWN", &dirs[..1]), ("SHARED", &dirs[1..])], listen)?;
        service::block_on(endpoint.serve(tree::root(tools)))
    })
}

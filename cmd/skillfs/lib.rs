//! skillfs serves skills in the Agent Skills format, and their index. It never runs a skill's scripts, and
//! knows nothing of sessions.

mod catalog;
mod library;
mod links;
mod tree;

use std::path::PathBuf;
use std::process::ExitCode;

use library::Library;
use service::Endpoint;
use settings::Settings;

/// Serve sk/: the skills in OLLIE_SKILLS_PATH.
#[derive(argh::FromArgs)]
struct Flags {
    /// the socket to listen on; by default skillfs in the runtime directory
    #[argh(option)]
    listen: Option<PathBuf>,
    /// serve one connection on standard input and output
    #[argh(switch)]
    stdio: bool,
}

pub fn main() -> ExitCode {
    let flags: Flags = argh::from_env();
    service::main("skillfs", || {
        let settings = Settings::load()?;
        let dirs = settings.search_path("OLLIE_SKILLS_PATH", "skills");
        let links = links::Links::find(&dirs, settings.get(service::REPORT).is_some());
        let shared: Vec<_> = dirs[1..].iter().chain(links.targets.values()).cloned().collect();
        let library = Library::new(&dirs, links)?;
        let listen = || Endpoint::new(&settings, "skillfs", flags.listen.as_deref(), flags.stdio);
        let endpoint =
            service::confine(&settings, "skillfs", &[("OWN", &dirs[..1]), ("SHARED", &shared)], listen)?;
        service::block_on(endpoint.serve(tree::root(library)))
    })
}

//! skillfs serves skills in the Agent Skills format, and their index. It never runs a skill's scripts, and
//! knows nothing of sessions.

mod catalog;
mod library;
mod links;
mod tree;

use std::process::ExitCode;

use library::Library;
use settings::Settings;

service::flags! {
    /// Serve sk/: the skills in OLLIE_SKILLS_PATH.
    struct Flags {}
}

pub fn main() -> ExitCode {
    service::main(|flags: Flags| {
        let settings = Settings::load()?;
        let dirs = settings.search_path("OLLIE_SKILLS_PATH", "skills");
        let links = links::Links::find(&dirs, settings.get(service::REPORT).is_some());
        let shared: Vec<_> = dirs[1..].iter().chain(links.targets.values()).cloned().collect();
        let library = Library::new(&dirs, links)?;
        let endpoint = service::confine(&settings, &[("OWN", &dirs[..1]), ("SHARED", &shared)], || {
            flags.listen(&settings)
        })?;
        service::block_on(endpoint.serve(tree::root(library)))
    })
}

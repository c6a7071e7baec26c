//! toolfs serves the tools and what their headers say. It never runs one, and knows nothing of sessions.

mod catalog;
mod tree;

use std::process::ExitCode;

use layers::Overlay;
use settings::{Settings, shipped};

service::flags! {
    /// Serve t/ and tools: the tools in OLLIE_TOOLS_PATH, over the shipped ones.
    struct Flags {}
}

pub fn main() -> ExitCode {
    service::main(|flags: Flags| {
        let settings = Settings::load()?;
        let dirs = settings.search_path("OLLIE_TOOLS_PATH", "tools");
        let tools = Overlay::new("t", &dirs, shipped::scripts(&shipped::TOOLS)?)?;
        let endpoint = service::confine(&settings, &[("OWN", &dirs[..1]), ("SHARED", &dirs[1..])], || {
            flags.listen(&settings)
        })?;
        service::block_on(endpoint.serve(tree::root(tools)))
    })
}

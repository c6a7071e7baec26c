//! toolfs serves the tools and what their headers say. It never runs one, and knows nothing of sessions.

mod catalog;
mod tree;

use std::borrow::Cow;
use std::path::PathBuf;
use std::process::ExitCode;

use layers::Layers;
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

type Script = (&'static str, Cow<'static, [u8]>);

/// Each learns where `ollie-tool` is, since a person's PATH may not hold it.
fn shipped_tools() -> anyhow::Result<Vec<Script>> {
    let program = std::env::current_exe()?.with_file_name("ollie-tool");
    let line = format!("installed={}", shlex::try_quote(&program.to_string_lossy())?);
    let locate = |script| text::typed(script).replace("installed=ollie-tool", &line).into_bytes().into();
    Ok(shipped::files(&shipped::TOOLS).map(|(name, script)| (name, locate(script))).collect())
}

fn main() -> ExitCode {
    let flags: Flags = argh::from_env();
    service::main("toolfs", || {
        let settings = Settings::load()?;
        let dirs = settings.search_path("OLLIE_TOOLS_PATH", "tools");
        let tools = Layers::new("t", &dirs, shipped_tools()?)?;
        let listen = || Endpoint::new(&settings, "toolfs", flags.listen.as_deref(), flags.stdio);
        let endpoint =
            service::confine(&settings, "toolfs", &[("OWN", &dirs[..1]), ("SHARED", &dirs[1..])], listen)?;
        service::block_on(endpoint.serve(tree::root(tools)))
    })
}

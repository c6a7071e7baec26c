//! A 9P client for the shell. It works with any 9P server, and knows nothing of ollie's tree.

mod files;
mod mount;
mod srv;

use std::io;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, anyhow};
use argh::FromArgs;
use ninep::NodeRef;
use settings::Settings;

const USAGE: &str = "usage: ollie-9p [-a SERVER] ls [-l] [PATH] | stat PATH | read PATH | write PATH \
                     | rdwr PATH | rm PATH | mv PATH NAME | mount SERVER DIR | srv NAME -- COMMAND...";

/// Use a 9P server's files without a mount.
#[derive(FromArgs)]
#[argh(
    help_triggers("-h", "--help"),
    note = "ls [PATH]         list a directory
stat PATH         show mode, length, time and name
read PATH         copy a file to standard output, as it comes
write PATH        send standard input to a file
rdwr PATH         send standard input as one query, and show the answer
rm PATH           remove a file, or kill a session
mv PATH NAME      rename within a directory
mount SERVER DIR  mount a server through FUSE, until interrupted
srv NAME -- COMMAND...
                  post a command's input and output as a server, until interrupted"
)]
struct Flags {
    /// the server: a posted name or a socket's path (default: ollie, the whole namespace)
    #[argh(option, short = 'a', default = "\"ollie\".into()")]
    address: String,
    /// with ls: show each entry as stat does
    #[argh(switch, short = 'l')]
    long: bool,
    #[argh(positional, arg_name = "command")]
    words: Vec<String>,
}

pub fn main() -> ExitCode {
    service::main(|flags: Flags| match run(&flags) {
        Err(error) if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) => Ok(()),
        outcome => outcome.map_err(|error| anyhow!(text::plain(&format!("{error:#}")))),
    })
}

fn run(flags: &Flags) -> anyhow::Result<()> {
    // Only the sockets' place is needed, and a client may be one that cannot read the env file.
    let settings = Settings::load().unwrap_or_else(|_| Settings::of_environment());
    let words: Vec<&str> = flags.words.iter().map(String::as_str).collect();
    if let ["mount", server, dir] = words[..] {
        return mount::run(connect(&settings, server)?, Path::new(dir));
    }
    if let ["srv", name, ref command @ ..] = words[..]
        && !command.is_empty()
    {
        return service::block_on(srv::run(&settings, name, command));
    }
    let root = || connect(&settings, &flags.address);
    service::block_on(async {
        let (path, outcome) = match words[..] {
            ["ls"] => ("/", files::ls(&root()?, "/", flags.long).await),
            ["ls", path] => (path, files::ls(&root()?, path, flags.long).await),
            ["stat", path] => (path, files::stat(&root()?, path).await),
            ["read", path] => (path, files::read(&root()?, path).await),
            ["write", path] => (path, files::write(&root()?, path).await),
            ["rdwr", path] => (path, files::rdwr(&root()?, path).await),
            ["rm", path] => (path, files::rm(&root()?, path).await),
            ["mv", path, name] => (path, files::mv(&root()?, path, name).await),
            _ => anyhow::bail!(USAGE),
        };
        outcome.with_context(|| path.to_owned())
    })
}

fn connect(settings: &Settings, server: &str) -> anyhow::Result<NodeRef> {
    let socket = settings.socket(server);
    let absent = socket.try_exists().is_ok_and(|exists| !exists);
    anyhow::ensure!(!absent, "no server at {}; olliesrv starts ollie's", socket.display());
    Ok(service::connect(settings, server))
}

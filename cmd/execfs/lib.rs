//! Runs commands, each under a sandbox profile. It is the only program that does, and cannot itself be
//! confined, so it holds no keys and knows nothing of tools, sessions or models.

mod bounds;
mod breach;
mod command;
mod elevation;
mod enclosures;
mod gates;
mod hide;
mod layout;
mod machine;
mod place;
mod programs;
mod proxy;
mod read;
mod redact;
mod run;
mod script;
mod seals;
mod secrets;
mod site;
mod steering;
mod survey;
mod sweep;
mod tree;
mod vet;

use std::process::ExitCode;
use std::sync::Arc;

use ninep::Directory;
use settings::Settings;

service::flags! {
    /// Run sandboxed commands for 9P clients.
    struct Flags {
        /// standard input is the socket pair to elevated, as olliesrv arranges
        #[argh(switch)]
        paired: bool,
    }
}

pub fn main() -> ExitCode {
    service::main(|flags: Flags| {
        anyhow::ensure!(!(flags.paired && flags.stdio), "give --paired or --stdio, not both");
        let machine = machine::Machine::new(Settings::load()?, flags.listen.as_deref())?;
        let endpoint = flags.listen(&machine.settings)?;
        service::block_on(async {
            let early = machine.clone();
            tokio::task::spawn_blocking(move || early.abilities().is_full());
            tokio::spawn(sweep::run(machine.clone()));
            tokio::select! {
                ended = endpoint.serve(Arc::new(machine.clone()).into_node()) => ended,
                ended = elevation::serve(machine), if flags.paired => ended,
            }
        })
    })
}

//! Runs commands, each under a sandbox profile. It is the only program that does, and cannot itself be
//! confined, so it holds no keys and knows nothing of tools, sessions or models. Whatever reads a project
//! or the network for a sandbox is left to projectfs and netfs, which it starts and which are confined.

mod alias;
mod bounds;
mod breach;
mod command;
mod common;
mod confinement;
mod doors;
mod drift;
mod elevation;
mod enclosures;
mod entrance;
mod gates;
mod git_watch;
mod handle;
mod handle_tree;
mod java;
mod last;
mod late_masks;
mod launch;
mod layout;
mod logins;
mod machine;
mod outline;
mod overlaid;
mod overlays;
mod place;
mod plan;
mod programs;
mod projects;
mod proxy;
mod redact;
mod relay;
mod resolved;
mod run;
mod script;
mod seals;
mod secrets;
mod stand_ins;
mod survey;
mod sweep;
mod terminal;
mod tree;
mod trust;
mod user;
mod variables;
mod vet;
mod visitor;

use std::process::ExitCode;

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
        logins::set_paired(flags.paired);
        let endpoint = flags.listen(&machine.settings)?;
        service::block_on(async {
            let early = machine.clone();
            tokio::task::spawn_blocking(move || early.abilities().is_full());
            tokio::spawn(sweep::run(machine.clone()));
            tokio::select! {
                ended = endpoint.serve(tree::Root::node(machine.clone())) => ended,
                ended = elevation::serve(machine), if flags.paired => ended,
            }
        })
    })
}

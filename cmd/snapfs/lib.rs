//! snapfs serves the trees of checkpoints, read-only. It knows nothing of sessions, and runs nothing.

mod snapshot;
mod tree;

use std::process::ExitCode;

use ninep::{Error, ReadOnly};
use service::Principal;
use settings::Settings;

service::flags! {
    /// Serve each checkpoint as PROJECT/SESSION/NUMBER/before and after.
    struct Flags {}
}

pub fn main() -> ExitCode {
    service::main(|flags: Flags| {
        let settings = Settings::load()?;
        let stores = settings.state_dir().join(store::STORES);
        settings::make_private_dir(&stores)?;
        let endpoint = service::confine(&settings, &[("STORES", std::slice::from_ref(&stores))], || {
            flags.listen(&settings)
        })?;
        let root = ReadOnly::wrap(tree::root(stores));
        service::block_on(endpoint.serve_each(move |who| match who {
            Principal::Person(_) => Ok(root.clone()),
            Principal::Agent { .. } => {
                Err(Error::denied("an agent finds its own checkpoints in its session's turn/"))
            }
        }))
    })
}

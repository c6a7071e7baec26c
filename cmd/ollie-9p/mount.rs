//! One server through FUSE, in the foreground.

use std::path::Path;

use ninep::NodeRef;
use tokio::signal::unix::{SignalKind, signal};

/// Returns when `dir` is unmounted, and unmounts it when told to end.
pub fn run(root: NodeRef, dir: &Path) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(root.stat())?;
    let [interrupt, terminate, hangup] = {
        let _inside = runtime.enter();
        [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()].map(signal)
    };
    let mut interrupt = interrupt?;
    let mut terminate = terminate?;
    let mut hangup = hangup?;
    let mut mount = bridge::mount(root, dir, runtime.handle().clone())?;
    let mut unmounter = mount.unmounter();
    runtime.block_on(async {
        tokio::select! {
            ended = mount.serve() => return ended,
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
        // Unmounting may look at the mount, so this thread must go on answering.
        tokio::task::spawn_blocking(move || unmounter.unmount()).await?
    })?;
    Ok(())
}

//! Reaching the namespace, and starting it if need be.

use std::os::unix::net::UnixStream;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use ninep::NodeRef;
use settings::Settings;

const SOCKET: &str = "ollie";

/// The root of the namespace.
pub fn root(settings: &Settings) -> NodeRef {
    service::connect(settings, SOCKET)
}

/// Starts the servers unless they run. If that worked only without a mount, it gives the reason:
/// trying is the one sure test of FUSE.
pub fn start(settings: &Settings) -> Result<Option<String>> {
    if UnixStream::connect(settings.socket(SOCKET)).is_ok() {
        return Ok(None);
    }
    let Err(refusal) = olliesrv(&[]) else { return Ok(None) };
    olliesrv(&["--no-mount"])?;
    Ok(Some(refusal.to_string()))
}

fn olliesrv(flags: &[&str]) -> Result<()> {
    let program = program::beside("olliesrv")?;
    let output = Command::new(&program).args(flags).output();
    let output = output.with_context(|| format!("cannot run {}", program.display()))?;
    let said = text::typed(&output.stderr);
    let lines = said.lines().map(|line| line.trim_start_matches("olliesrv: "));
    let causes: Vec<_> = lines.filter(|line| *line != "ollie did not start").collect();
    ensure!(output.status.success(), "{}", causes.join("\n"));
    Ok(())
}

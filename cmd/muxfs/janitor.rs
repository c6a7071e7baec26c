//! A confined process can neither unmount nor run fusermount3. `olliesrv` clears up after the muxfs that
//! it starts; one started alone leaves a shell outside its sandbox, which can be told only to unmount.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

pub struct Janitor(Child);

impl Janitor {
    /// If muxfs dies without a word, the shell ends and touches nothing: the mount may be another's by then.
    pub fn hire(mount: &Path) -> io::Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", r#"read -r _ && exec fusermount3 -uz -- "$0""#]).arg(mount);
        // In a group of its own, it outlasts Ctrl-C.
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).process_group(0).spawn().map(Self)
    }

    pub fn unmount(mut self) -> io::Result<()> {
        self.0.stdin.take().map(|mut orders| orders.write_all(b"\n")).transpose()?;
        let status = self.0.wait()?;
        if status.success() { Ok(()) } else { Err(io::Error::other(format!("fusermount3: {status}"))) }
    }
}

//! Reading `mcp.json` from inside the sandbox.
//!
//! An editor replaces the file, so only a grant on its directory would last, and the env file is in there
//! too. So mcpfs leaves a shell outside its sandbox, which can be told only to print this one file.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{ChildStdin, ChildStdout, Command, Stdio};
use std::time::Duration;

/// A file that is newer than this may change again with its times the same.
const TICK: Duration = Duration::from_millis(50);

/// It ends each answer with a NUL, which the text cannot hold, and one letter for whether it could read.
const SCRIPT: &str = r#"while read -r _; do
    if [ -r "$0" ]; then head -c "$1" -- "$0" | tr '\0' '\1'; printf '\0y'; else printf '\0n'; fi
done"#;

pub struct Courier {
    path: PathBuf,
    orders: ChildStdin,
    answers: BufReader<ChildStdout>,
    /// The last text, with the file's inode, size and ctime then.
    last: Option<([i64; 4], String)>,
}

impl Courier {
    pub fn hire(path: PathBuf) -> io::Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", SCRIPT]).arg(&path).arg((text::MAX_TYPED + 1).to_string());
        shell.env_clear().env("PATH", "/usr/bin:/bin:/run/current-system/sw/bin").process_group(0);
        let mut shell = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let (orders, answers) =
            shell.stdin.take().zip(shell.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(Self { path, orders, answers: BufReader::new(answers), last: None })
    }

    /// Empty if there is no file.
    pub fn read(&mut self) -> io::Result<String> {
        let found = match self.path.metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(String::new()),
            Ok(found) if !found.is_file() => return Err(io::Error::other("it is not a regular file")),
            found => found?,
        };
        let stamp = [found.ino() as i64, found.len() as i64, found.ctime(), found.ctime_nsec()];
        if let Some((_, text)) = self.last.as_ref().filter(|last| last.0 == stamp) {
            return Ok(text.clone());
        }
        let is_settled = found.modified()?.elapsed().is_ok_and(|age| age > TICK);
        self.orders.write_all(b"\n")?;
        let mut bytes = Vec::new();
        let mut could_read = [0];
        self.answers.read_until(0, &mut bytes)?;
        self.answers.read_exact(&mut could_read)?;
        if could_read != *b"y" {
            return Err(io::Error::from_raw_os_error(libc::EACCES));
        }
        let text = text::read_typed(&bytes[..bytes.len() - 1])?;
        self.last = is_settled.then(|| (stamp, text.clone()));
        Ok(text)
    }
}

//! Standard output and standard error, either of which may be closed.

use std::io::{self, Write};

pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe)
}

pub fn print(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(text.as_bytes())?;
    stdout.flush()
}

pub fn note(text: &str) {
    writeln!(io::stderr(), "ollie: {}", text::plain(text).trim_end()).ok();
}

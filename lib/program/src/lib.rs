//! ollie is one executable with a name for each program, so that its processes share their code in
//! memory. The names lie side by side: as links to it, or as launchers where an installer makes no links.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

/// The name of the executable itself.
pub const EXECUTABLE: &str = "ollie";

/// The path of the program `name`, beside the one that was run.
pub fn beside(name: &str) -> io::Result<PathBuf> {
    // A launcher gives its own path as the first argument.
    let launcher = std::env::args_os().next().map(PathBuf::from).filter(|path| path.is_absolute());
    let own = launcher.and_then(|path| path.canonicalize().ok()).map_or_else(std::env::current_exe, Ok)?;
    Ok(own.with_file_name(name))
}

/// All that a launcher does: it becomes the executable, under `name`.
pub fn launch(name: &str) -> ExitCode {
    let own = std::env::current_exe().unwrap_or_default();
    let executable = own.with_file_name(EXECUTABLE);
    let error =
        Command::new(&executable).arg0(own.with_file_name(name)).args(std::env::args_os().skip(1)).exec();
    let executable = executable.display();
    eprintln!("{name}: cannot run {executable}; ollie's programs must be installed side by side: {error}");
    ExitCode::from(127)
}

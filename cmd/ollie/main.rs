//! The one executable. It runs the program that it was called as.

use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

type Program = (&'static str, fn() -> ExitCode);

/// The first is the one that any other name runs.
const PROGRAMS: [Program; 15] = [
    (program::EXECUTABLE, cli::main),
    ("backendfs", backendfs::main),
    ("dirfs", dirfs::main),
    ("elevated", elevated::main),
    ("execfs", execfs::main),
    ("mcpfs", mcpfs::main),
    ("muxfs", muxfs::main),
    ("ollie-9p", ollie_9p::main),
    (enclosure::HOLDER, enclosure::hold),
    ("ollie-tool", ollie_tool::main),
    ("olliesrv", olliesrv::main),
    ("sessionfs", sessionfs::main),
    ("skillfs", skillfs::main),
    ("snapfs", snapfs::main),
    ("toolfs", toolfs::main),
];

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

fn main() -> ExitCode {
    let (name, main) = called_as().unwrap_or(PROGRAMS[0]);
    // The kernel names a process after the file that was run, which a launcher's is not.
    rustix::thread::set_name(&CString::new(name).unwrap_or_default()).ok();
    main()
}

/// The program that the first argument names. For a link that a person named, it is the first that the
/// link leads through.
fn called_as() -> Option<Program> {
    let file = PathBuf::from(OsStr::from_bytes(rustix::param::linux_execfn().to_bytes()));
    let follow = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
    let links = std::iter::successors(Some(file), follow).take(MAX_LINKS);
    let named = |path: &Path| PROGRAMS.into_iter().find(|(name, _)| path.ends_with(name));
    std::env::args_os().take(1).map(PathBuf::from).chain(links).find_map(|path| named(&path))
}

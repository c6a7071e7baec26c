//! A server gives up all that its profile, `sandbox/servers/NAME`, does not grant.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use sandbox::{Cage, Kernel, Policy, Profile, Scene};
use settings::Settings;

/// Names the file in which a server that `olliesrv` started tells it `PID\tWHAT IS ENFORCED`.
pub const REPORT: &str = "OLLIE_REPORT_FILE";
/// A thread that has done its work stays listed for a moment.
const THREAD_EXIT: Duration = Duration::from_secs(2);

/// Runs `listen`, then confines the process for good. It must still have one thread.
///
/// `paths` are the profile's variables, beside `$CONFIG` and `$RUNTIME`; what does not exist by now is
/// never granted. A bad profile is refused before `listen`, so that nobody takes the server to be up.
pub fn confine<T>(
    settings: &Settings,
    paths: &[(&'static str, &[PathBuf])],
    listen: impl FnOnce() -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let name = program::current().name;
    let began = Instant::now();
    while fs::read_dir("/proc/self/task").map_or(1, Iterator::count) > 1 {
        ensure!(began.elapsed() < THREAD_EXIT, "a thread is running, and would not be confined");
        std::thread::yield_now();
    }
    let policy = Policy::new(&Profile::of_server(name, settings)?, &scene(settings, paths), settings);
    let (cage, enforced) = match Kernel::for_servers(settings) {
        Ok(kernel) => (Some(Cage::new(&policy, kernel)?), kernel.summarize(&policy)),
        Err(cause) if cause.kind() == ErrorKind::Unsupported => {
            eprintln!("{name}: warning: running unconfined: {cause}");
            (None, format!("unconfined: {cause}"))
        }
        Err(error) => return Err(error.into()),
    };
    let report = settings.path(REPORT).and_then(|path| File::create(path).ok());
    let listening = listen()?;
    cage.map(Cage::enter).transpose().context("cannot confine itself")?;
    if let Some(mut report) = report {
        report.write_all(format!("{}\t{enforced}\n", std::process::id()).as_bytes()).ok();
    }
    Ok(listening)
}

fn scene(settings: &Settings, paths: &[(&'static str, &[PathBuf])]) -> Scene {
    let common = [("CONFIG", &[settings.config_dir()][..]), ("RUNTIME", &[settings.runtime_dir()])];
    let resolved = |paths: &[PathBuf]| paths.iter().flat_map(|path| path.canonicalize()).collect();
    let variables = common.iter().chain(paths).map(|(name, paths)| (*name, resolved(paths))).collect();
    Scene { variables, ..Scene::default() }
}

/// What to grant for a file that gets replaced, or gains files beside it. Landlock knows a file by its
/// inode, so that takes its directory; but one that holds the home or ollie's own files is too much.
pub fn surroundings(settings: &Settings, file: &Path) -> PathBuf {
    let resolved = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let file = resolved(file);
    let precious = [settings.home(), settings.config_dir(), settings.state_dir(), settings.runtime_dir()];
    let is_modest = |dir: &PathBuf| !precious.iter().any(|path| resolved(path).starts_with(dir));
    file.parent().map(resolved).filter(is_modest).unwrap_or(file)
}

/// `path`, and the symlinks directly in it, whose targets a grant on it would not cover.
pub fn with_links(path: PathBuf) -> Vec<PathBuf> {
    let entries = fs::read_dir(&path).into_iter().flatten().flatten();
    let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
    links.map(|link| link.path()).chain([path]).collect()
}

/// `$RESOLVER` and `$CERTIFICATES`, for a profile that includes `parts/https`.
pub fn network_paths(settings: &Settings) -> [Vec<PathBuf>; 2] {
    // The TLS library takes these from the environment alone. A directory of certificates holds links.
    let named = ["SSL_CERT_FILE", "SSL_CERT_DIR"].into_iter().filter_map(std::env::var_os);
    let certificates: Vec<_> = named
        .flat_map(|list| std::env::split_paths(&list).collect::<Vec<_>>())
        .flat_map(with_links)
        .collect();
    [
        ["/etc/resolv.conf", "/etc/hosts"].map(|file| surroundings(settings, file.as_ref())).into(),
        certificates,
    ]
}

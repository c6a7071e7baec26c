//! muxfs binds servers into one namespace, and serves it over 9P and FUSE. It knows nothing of models.

mod catalog;
mod dialer;
mod janitor;
mod mux;
mod tree;
mod view;
mod witness;

use std::future::pending;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;
use bridge::Mount;
use dialer::Dialer;
use janitor::Janitor;
use mux::Mux;
use namespace::Resolver;
use ninep::NodeRef;
use service::Endpoint;
use settings::{Settings, shipped};
use tokio::signal::unix::{SignalKind, signal};
use tree::Own;
use witness::Witness;

service::flags! {
    /// Serve the namespace that a bind script describes.
    struct Flags {
        /// the bind script; by default the shipped one, then ~/.config/ollie/namespace
        #[argh(option, arg_name = "FILE")]
        ns: Option<PathBuf>,
        /// also mount the namespace on this directory
        #[argh(option, arg_name = "DIR")]
        mount: Option<PathBuf>,
    }
}

pub fn main() -> ExitCode {
    service::main(|flags: Flags| {
        let settings = Settings::load()?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let socket = (!flags.stdio)
            .then(|| flags.listen.clone().unwrap_or_else(|| settings.socket(program::NAMESPACE)));
        let own = Own::new(Mux::new(Dialer::new(&settings, socket)))?;
        let root = runtime.block_on(assemble(&settings, flags.ns.as_deref(), &own))?;
        let root = catalog::over(&root);
        let for_kernel = Witness::over(&root, &own.mux.notes, None);
        let mount = flags.mount.as_ref().map(|dir| bridge::mount(for_kernel, dir, runtime.handle().clone()));
        let mount = mount.transpose()?;
        mount.as_ref().map(|mount| own.views.cache.set(mount.cache()));
        let alone = settings.get(service::REPORT).is_none();
        let janitor = flags.mount.as_deref().filter(|_| alone).map(Janitor::hire).transpose()?;
        // Only now, so that whoever finds the socket can count on the mount.
        let endpoint = confine(&settings, &flags)?;
        let for_clients = Witness::over(&root, &own.mux.notes, mount.as_ref().map(Mount::cache));
        let outcome = runtime.block_on(serve(endpoint, for_clients, mount, janitor));
        runtime.shutdown_background();
        outcome
    })
}

fn confine(settings: &Settings, flags: &Flags) -> anyhow::Result<Endpoint> {
    let views = settings.config_dir().join("views");
    // So that a view written later can be read. Without a home to write in there will be none.
    settings::make_private_dir(&views).ok();
    let script = flags.ns.clone().unwrap_or_else(|| settings.config_dir().join("namespace"));
    let paths = [("VIEWS", &service::with_links(views)[..]), ("SCRIPT", &[script])];
    service::confine(settings, &paths, || flags.listen(settings))
}

async fn assemble(settings: &Settings, script: Option<&Path>, own: &Arc<Own>) -> anyhow::Result<NodeRef> {
    let resolver = &own.mux.dialer;
    let namespace = own.live();
    if script.is_none() {
        for server in program::all().filter(|program| program.has(program::Need::Mounted)) {
            namespace.run(resolver, server.name.as_ref(), &format!("mount -a {} /", server.posts)).await?;
        }
        let shipped = shipped::rc("namespace").context("this build has no rc/namespace")?;
        namespace.run(resolver, "rc/namespace".as_ref(), shipped).await?;
    }
    let personal = settings.config_dir().join("namespace");
    if let Some(file) = script.or(personal.exists().then_some(&personal)) {
        let text = resolver.read(file).await.map_err(|error| error.about(file.display()))?;
        namespace.run(resolver, file, &text).await?;
    }
    Ok(namespace.root())
}

/// Serves until a signal, an unmount or the end of standard input.
async fn serve(
    endpoint: Endpoint,
    root: NodeRef,
    mount: Option<Mount>,
    janitor: Option<Janitor>,
) -> anyhow::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let kernel = async {
        match mount {
            Some(mount) => mount.serve().await.context("the mount failed"),
            None => pending().await,
        }
    };
    let outcome = tokio::select! {
        outcome = kernel => return outcome,
        outcome = endpoint.serve_bare(move |_| Ok(root.clone())) => outcome,
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    };
    if let Some(janitor) = janitor {
        // Unmounting may ask the filesystem a question, which this thread must be free to answer.
        tokio::task::spawn_blocking(move || janitor.unmount()).await?.context("cannot unmount")?;
    }
    outcome
}

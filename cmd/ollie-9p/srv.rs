//! A command's standard input and output, posted as a server.

use std::io;
use std::process::Stdio;
use std::sync::Arc;

use anyhow::Context;
use ninep::{Link, Transport};
use service::Endpoint;
use settings::Settings;
use tokio::process::Command;
use tokio::signal::unix::{SignalKind, signal};

/// Serves until it is told to end. All clients share one run of the command, which is started again for
/// the first request after it ends.
pub async fn run(settings: &Settings, name: &str, command: &[&str]) -> anyhow::Result<()> {
    let words: Arc<[String]> = command.iter().map(|word| word.to_string()).collect();
    let link = Link::new(command.join(" "), move || std::future::ready(start(&words)));
    link.attach(settings.get("USER").unwrap_or("none"), "").stat().await.context("no 9P server answers")?;

    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let socket = settings.socket(name);
    settings.make_runtime_dir()?;
    let endpoint = Endpoint::at(&socket)?;
    tokio::select! {
        failed = endpoint.serve_each(move |who| Ok(link.attach(&who.to_string(), ""))) => failed?,
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    Ok(std::fs::remove_file(socket)?)
}

/// The command ends by itself once its input closes. Its errors go to ours, where the person is looking.
fn start(words: &[String]) -> io::Result<Transport> {
    let mut command = Command::new(&words[0]);
    let mut child = command.args(&words[1..]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let pipes = child.stdout.take().zip(child.stdin.take());
    let (output, input) = pipes.ok_or_else(|| io::Error::other("it has no pipes"))?;
    tokio::spawn(async move { child.wait().await });
    Ok((Box::new(output), Box::new(input)))
}

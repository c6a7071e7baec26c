//! The commands that act on one file.

use std::io::{self, Read, Write};
use std::sync::Arc;

use anyhow::{Result, ensure};
use futures_util::TryStreamExt;
use ninep::{Access, Change, Files, Flow, Handle, NodeRef, Stat, flow_of};

const INPUT_LIMIT: u64 = 64 << 20;

pub async fn ls(root: &NodeRef, path: &str, long: bool) -> Result<()> {
    let node = root.at(path).await?;
    let stat = node.stat().await?;
    let mut entries = if stat.is_dir() { node.list().await? } else { vec![stat] };
    entries.sort_by(|a, b| a.name.cmp(&b.name));
    let line = |entry: &Stat| if long { describe(entry) } else { text::escaped(&entry.name) + "\n" };
    print(entries.iter().map(line).collect::<String>().as_bytes())
}

pub async fn stat(root: &NodeRef, path: &str) -> Result<()> {
    print(describe(&root.at(path).await?.stat().await?).as_bytes())
}

pub async fn read(root: &NodeRef, path: &str) -> Result<()> {
    show(root.follow(path).await?).await
}

/// Like the shell's `>`, this makes a file that is missing.
pub async fn write(root: &NodeRef, path: &str) -> Result<()> {
    let data = input()?;
    let access = Access { truncate: true, ..Access::WRITE };
    let (dir, name) = split(path);
    let dir = root.at(dir).await?;
    let file = match dir.at(name).await {
        Err(error) if error.errno == libc::ENOENT => dir.create(name, 0o644, access).await?.1,
        found => found?.open(access).await?,
    };
    file.write(0, data.into()).await?;
    Ok(file.close().await?)
}

pub async fn rdwr(root: &NodeRef, path: &str) -> Result<()> {
    let file = root.open_at(path, Access::BOTH).await?;
    file.write(0, input()?.into()).await?;
    let file: Arc<dyn Handle> = file.into();
    show(flow_of(file.clone())).await?;
    Ok(file.close().await?)
}

pub async fn rm(root: &NodeRef, path: &str) -> Result<()> {
    Ok(root.at(path).await?.remove().await?)
}

/// `to` is a bare name, or a path in the same directory.
pub async fn mv(root: &NodeRef, path: &str, to: &str) -> Result<()> {
    let (dir, name) = split(to);
    let stays = !to.trim_end_matches('/').contains('/') || dir == split(path).0;
    ensure!(stays, "9P renames only within a directory, and {to} is in another");
    Ok(root.at(path).await?.change(Change { name: Some(name.to_owned()), ..Change::default() }).await?)
}

/// A path's directory and its last element.
fn split(path: &str) -> (&str, &str) {
    let path = path.trim_start_matches("./").trim_matches('/');
    path.rsplit_once('/').unwrap_or(("", path))
}

fn describe(stat: &Stat) -> String {
    let letter = |(at, letter): (usize, char)| if stat.mode & (0o400u32 >> at) == 0 { '-' } else { letter };
    let mode: String = "rwxrwxrwx".char_indices().map(letter).collect();
    let kind = if stat.is_dir() { 'd' } else { '-' };
    let time = jiff::Timestamp::from_second(stat.mtime.into()).unwrap_or_default();
    format!("{kind}{mode}\t{}\t{time}\t{}\n", stat.length, text::escaped(&stat.name))
}

/// All of it is read before any is sent, so a pipe's pauses cannot cut a command in two.
fn input() -> Result<Vec<u8>> {
    let mut data = Vec::new();
    io::stdin().take(INPUT_LIMIT + 1).read_to_end(&mut data)?;
    ensure!(data.len() as u64 <= INPUT_LIMIT, "the input is over {} MiB", INPUT_LIMIT >> 20);
    Ok(data)
}

async fn show(mut flow: Flow) -> Result<()> {
    while let Some(piece) = flow.try_next().await? {
        print(&piece)?;
    }
    Ok(())
}

fn print(data: &[u8]) -> Result<()> {
    let mut stdout = io::stdout();
    stdout.write_all(data)?;
    Ok(stdout.flush()?)
}

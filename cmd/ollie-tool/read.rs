//! `file_read`: numbered lines, as many as the model will see.

use std::io::{self, BufRead, BufReader, IsTerminal, Read};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::disk;
use crate::page::{Page, clip, count};

#[derive(Deserialize)]
pub struct Reading {
    path: PathBuf,
    offset: Option<i64>,
    limit: Option<i64>,
}

pub fn read(Reading { path, offset, limit }: Reading) -> Result<()> {
    let first = usize::try_from(offset.unwrap_or(1)).ok().context("offset cannot be negative")?.max(1);
    let limit = usize::try_from(limit.unwrap_or(0)).ok().context("limit cannot be negative")?;
    let end = if limit == 0 { usize::MAX } else { first.saturating_add(limit) };
    crate::seen::note(&path);
    let file = disk::open(&disk::expand(&path)?);
    file.and_then(|file| show(BufReader::new(file), first, end)).with_context(|| disk::name(&path))
}

fn show(mut file: impl BufRead, first: usize, end: usize) -> Result<()> {
    if picture::media_type(file.fill_buf()?).is_some() {
        // A session shows the model any output that is an image.
        ensure!(!io::stdout().is_terminal(), "it is an image");
        return Ok(io::copy(&mut file.take(picture::MAX_FILE as u64 + 1), &mut io::stdout()).map(drop)?);
    }
    ensure!(!file.fill_buf()?.contains(&0), "it is binary or UTF-16; use od or iconv in a shell");
    let mut skipped = 0;
    while skipped + 1 < first && file.skip_until(b'\n')? > 0 {
        skipped += 1;
    }
    let mut page = Page::new();
    if file.fill_buf()?.is_empty() {
        ensure!(first == 1, "offset {first} is past the end: it has {}", count(skipped, "line"));
        return page.end(Some("the file is empty"));
    }
    let mut number = first;
    loop {
        let mut bytes = Vec::new();
        // More than can fit, even without a byte order mark and a line end.
        if file.by_ref().take((page.room() as u64).saturating_add(8)).read_until(b'\n', &mut bytes)? == 0 {
            return page.end(None);
        }
        let line = format!("{number}\t{}", text::typed(&bytes).trim_end_matches('\n'));
        if number < end && page.add(&line)? {
            number += 1;
        } else if number > first {
            return page.end(Some(&format!("there is more: go on with offset={number}")));
        } else {
            page.add(&clip(&line, page.room() - "…\n".len()))?;
            let next = number + 1;
            let note = format!(
                "line {number} is cut: see the rest with sed and cut -b, or go on with offset={next}"
            );
            return page.end(Some(&note));
        }
    }
}

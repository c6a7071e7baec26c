//! `memory_remember` and `memory_recall`: notes as plain files in `m/`.

use std::cmp::Reverse;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use ignore::WalkBuilder;
use serde::Deserialize;

use crate::disk;
use crate::page::{Page, clip, count, say};

const MAX_NAME: usize = 200;

#[derive(Deserialize)]
pub struct Note {
    title: String,
    content: String,
}

#[derive(Deserialize)]
pub struct Query {
    #[serde(default)]
    query: String,
}

fn dir() -> Result<PathBuf> {
    let dir = crate::mount()?.join("m");
    ensure!(dir.is_dir(), "there is no {}; is ollie running?", disk::name(&dir));
    Ok(dir)
}

fn words(text: &str) -> Vec<String> {
    text.split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
        .collect()
}

pub fn remember(Note { title, content }: Note) -> Result<()> {
    let name = words(&title).join("-");
    ensure!(!name.is_empty(), "the title needs a letter or a digit");
    ensure!(name.len() <= MAX_NAME, "the title is longer than {MAX_NAME} bytes");
    ensure!(!content.trim().is_empty(), "the content is empty");
    let path = dir()?.join(format!("{name}.md"));
    let append = || {
        let mut file = File::options().append(true).create(true).open(&path)?;
        let heading =
            if file.metadata()?.len() == 0 { format!("# {}\n", title.trim()) } else { String::new() };
        file.write_all(format!("{heading}\n{}\n", content.trim_end()).as_bytes())
    };
    append().with_context(|| format!("m/{name}.md"))?;
    say(&format!("saved in m/{name}.md"))
}

pub fn recall(Query { query }: Query) -> Result<()> {
    let dir = dir()?;
    let sought = words(&query);
    let mut found = Vec::new();
    let mut walk = WalkBuilder::new(&dir);
    for entry in walk.standard_filters(false).hidden(true).sort_by_file_name(Ord::cmp).build() {
        let path = entry?.into_path();
        let Some(bytes) = disk::load(&path).ok().filter(|bytes| !bytes.contains(&0)) else { continue };
        let name = format!("m/{}", disk::name(path.strip_prefix(&dir)?));
        let note = text::typed(&bytes);
        let haystack = format!("{name} {note}").to_lowercase();
        match sought.iter().filter(|word| haystack.contains(*word)).count() {
            _ if sought.is_empty() => found.push((0, name)),
            0 => {}
            score => found.push((score, format!("==> {name} <==\n{}\n", note.trim_end()))),
        }
    }
    found.sort_by_key(|(score, _)| Reverse(*score));
    let mut page = Page::new();
    for (index, (_, note)) in found.iter().enumerate() {
        if !page.add(note)? {
            page.add(&clip(note, page.room().saturating_sub("…\n".len())))?;
            let rest = count(found.len() - index, "note");
            return page.end(Some(&format!("{rest} cut or left out: narrow the query, or read $OLLIE/m")));
        }
    }
    page.end(found.is_empty().then_some("no notes found"))
}

//! `tr/`: copies of a chat, saved on request.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use jiff::{ToSpan, ZonedDateTime};
use layers::Overlay;
use ninep::{NodeRef, ReadOnly};
use settings::Settings;

pub struct Transcripts {
    pub dir: PathBuf,
    pub files: NodeRef,
}

impl Transcripts {
    pub fn open(settings: &Settings) -> io::Result<Self> {
        let dir = settings
            .path("OLLIE_TRANSCRIPT_PATH")
            .unwrap_or_else(|| settings.config_dir().join("transcript"));
        let files = Overlay::new("tr", std::slice::from_ref(&dir), Vec::new())?.into_node();
        Ok(Self { dir, files: ReadOnly::wrap(files) })
    }
}

/// Copies `chat` into `dir`, under the first second from now that has no transcript. This blocks.
pub fn save(chat: &Path, dir: &Path) -> io::Result<PathBuf> {
    let mut chat = File::open(chat)?;
    let mut time = ZonedDateTime::now().datetime();
    loop {
        let path = dir.join(time.strftime("%Y%m%dT%H%M%S-chat.md").to_string());
        match File::create_new(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => time += 1.second(),
            copy => {
                return io::copy(&mut chat, &mut copy?)
                    .map(|_| path.clone())
                    .inspect_err(|_| drop(fs::remove_file(&path)));
            }
        }
    }
}

//! `tr/`: copies of a chat, saved on request.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use jiff::{ToSpan, ZonedDateTime};
use layers::Overlay;
use ninep::{Directory, Error, NodeRef, ReadOnly, Result, Row, Stat};
use settings::Settings;

#[derive(Clone)]
pub struct Transcripts {
    pub dir: PathBuf,
    /// A JSON pair a line: a transcript's name, and the project that it was saved in.
    pub index: PathBuf,
    pub files: NodeRef,
}

impl Transcripts {
    pub fn open(settings: &Settings) -> io::Result<Self> {
        let dir = settings
            .path("OLLIE_TRANSCRIPT_PATH")
            .unwrap_or_else(|| settings.config_dir().join("transcript"));
        let files = Overlay::new("tr", std::slice::from_ref(&dir), Vec::new())?.into_node();
        let index = settings.state_dir().join("transcripts");
        // With a full disk, a save says why it fails.
        OpenOptions::new().append(true).create(true).open(&index).ok();
        Ok(Self { dir, index, files: ReadOnly::wrap(files) })
    }

    /// Saves `chat` as one of `project`. This blocks.
    pub fn save(&self, chat: &Path, project: &Path) -> io::Result<PathBuf> {
        let path = copy(chat, &self.dir)?;
        let line =
            format!("{}\n", serde_json::json!([path.file_name().and_then(|name| name.to_str()), project]));
        let noted = OpenOptions::new()
            .append(true)
            .open(&self.index)
            .and_then(|mut index| index.write_all(line.as_bytes()));
        noted.inspect_err(|_| drop(fs::remove_file(&path))).map(|()| path)
    }

    /// `tr/` for an agent: only what was saved in `project`.
    pub fn of_project(&self, project: &Path) -> NodeRef {
        ReadOnly::wrap(Arc::new(Own { transcripts: self.clone(), project: project.to_owned() }).into_node())
    }
}

struct Own {
    transcripts: Transcripts,
    project: PathBuf,
}

impl Own {
    async fn names(self: Arc<Self>) -> Result<Vec<String>> {
        service::blocking(move || {
            let lines =
                BufReader::new(File::open(&self.transcripts.index)?).lines().map_while(io::Result::ok);
            // A name that was freed may have been given again.
            let projects: std::collections::BTreeMap<String, PathBuf> =
                lines.filter_map(|line| serde_json::from_str::<(_, _)>(&line).ok()).collect();
            Ok(projects
                .into_iter()
                .filter(|(_, project)| *project == self.project)
                .map(|(name, _)| name)
                .collect())
        })
        .await
    }
}

#[async_trait]
impl Directory for Own {
    fn rows() -> &'static [Row<Self>] {
        &[]
    }

    fn name(&self) -> String {
        "tr".into()
    }

    async fn others(self: Arc<Self>) -> Result<Vec<Stat>> {
        let mut entries = self.transcripts.files.clone().list().await?;
        let names = self.names().await?;
        entries.retain(|entry| names.binary_search(&entry.name).is_ok());
        Ok(entries)
    }

    async fn other(self: Arc<Self>, name: &str) -> Result<NodeRef> {
        self.clone()
            .names()
            .await?
            .iter()
            .find(|known| *known == name)
            .ok_or_else(|| Error::not_found(name))?;
        self.transcripts.files.clone().walk(name).await
    }
}

/// Copies `chat` into `dir`, under the first second from now that has no transcript.
fn copy(chat: &Path, dir: &Path) -> io::Result<PathBuf> {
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

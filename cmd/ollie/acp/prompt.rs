//! The editor's prompt, as files in `in/` and a write to `prompt`.

use std::path::{Path, PathBuf};

use agent_client_protocol::v1::schema::{ContentBlock, EmbeddedResourceResource};
use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use client::Session;
use ninep::Files;
use url::Url;

use super::commands::{self, Sent};
use super::editor::Editor;

/// A prompt taken apart, so that a bad block is refused before any file is left in `in/`.
#[derive(Default)]
struct Parts {
    text: String,
    /// The names and bytes of what the editor itself sent.
    files: Vec<(String, Vec<u8>)>,
    /// The paths that it only linked to.
    mentions: Vec<PathBuf>,
}

/// `dir` is the directory that the editor has open.
pub async fn send(session: &Session, editor: &Editor, dir: &Path, blocks: Vec<ContentBlock>) -> Result<Sent> {
    let mut parts = Parts::default();
    blocks.into_iter().try_for_each(|block| parts.add(block, dir))?;
    let Parts { text, files, mentions } = parts;
    ensure!(!text.trim().is_empty(), "the prompt is empty");
    for (name, bytes) in files {
        session.attach(&name, bytes).await.with_context(|| format!("cannot attach {name}"))?;
    }
    for path in mentions {
        if let Err(error) = mention(session, &path).await {
            editor.notice(&format!("{} is not attached: {error}", path.display()));
        }
    }
    if let Some(sent) = commands::run(session, editor, text.trim()).await? {
        return Ok(sent);
    }
    session.dir.write("prompt", text.clone()).await?;
    Ok(Sent::Text(text))
}

/// The sandbox reads the file, since a link in a project may lead anywhere.
async fn mention(session: &Session, path: &Path) -> Result<()> {
    // Without the dot, a name that starts with # would be a comment.
    let path = Path::new(".").join(path);
    let line = path.to_str().filter(|it| !it.contains(['\n', '\r'])).context("its name is not one line")?;
    Ok(session.dir.write("mention", format!("{line}\n")).await?)
}

impl Parts {
    fn add(&mut self, block: ContentBlock, dir: &Path) -> Result<()> {
        let decode = |data: &str| BASE64_STANDARD.decode(data).context("an attachment is not base64");
        match block {
            ContentBlock::Text(block) => self.text += &block.text,
            ContentBlock::Image(image) => {
                let format = image.mime_type.rsplit('/').next().unwrap_or_default();
                let name = file_name(&format!("image.{format}"));
                self.refer(&format!("[{name}]"));
                self.files.push((name, decode(&image.data)?));
            }
            ContentBlock::ResourceLink(link) => {
                let path = self.refer_to(&link.uri, dir);
                self.mentions.extend(path);
            }
            ContentBlock::Resource(embedded) => {
                let (uri, bytes) = match embedded.resource {
                    EmbeddedResourceResource::TextResourceContents(it) => (it.uri, it.text.into_bytes()),
                    EmbeddedResourceResource::BlobResourceContents(it) => (it.uri, decode(&it.blob)?),
                    _ => bail!("a resource must be text or a blob"),
                };
                let path = self.refer_to(&uri, dir).unwrap_or_else(|| uri.into());
                self.files.push((file_name(&path.file_name().unwrap_or_default().to_string_lossy()), bytes));
            }
            _ => bail!("ollie takes text, images and files, and no audio"),
        }
        Ok(())
    }

    /// Names `uri` in the text, and gives its path if it is a file's. One inside `dir` is relative, so
    /// that in a workspace it is the copy's.
    fn refer_to(&mut self, uri: &str, dir: &Path) -> Option<PathBuf> {
        let url = Url::parse(uri).ok().filter(|url| url.scheme() == "file");
        let Some((path, url)) = url.and_then(|url| Some((url.to_file_path().ok()?, url))) else {
            self.refer(uri);
            return None;
        };
        let path = path.strip_prefix(dir).ok().filter(|_| path != dir).unwrap_or(&path).to_owned();
        let lines = url.fragment().map(|lines| format!("#{lines}")).unwrap_or_default();
        self.refer(&format!("@{}{lines}", path.display()));
        Some(path)
    }

    fn refer(&mut self, name: &str) {
        if self.text.ends_with(|c: char| !c.is_whitespace()) {
            self.text.push(' ');
        }
        self.text += name;
    }
}

/// A name that `in/` takes.
fn file_name(name: &str) -> String {
    let name = name.replace(|c: char| c.is_control() || c == '\\', "_");
    let name = name.trim_start_matches(['.', '-']);
    if name.is_empty() { "attachment".into() } else { name[..name.floor_char_boundary(100)].into() }
}

//! What the tools' headers say. They are read afresh each time, so a script counts as soon as it is there.

use ninep::{Access, Error, Files, NodeRef, Notes, Result, Stat};
use tool::{HEAD, Header, is_leftover};

struct Tool {
    header: Header,
    /// The start of its file.
    head: String,
}

/// Each file that is a tool or looks meant as one, with the tool or the reason why it is not.
async fn survey(dir: NodeRef) -> Result<Vec<(Stat, Result<Tool, String>)>> {
    let mut found = Vec::new();
    for file in dir.clone().list().await? {
        if !file.is_dir() && !is_leftover(&file.name) {
            found.extend(load(&dir, &file).await.transpose().map(|tool| (file, tool)));
        }
    }
    Ok(found)
}

/// Nothing, for a file that is only data.
async fn load(dir: &NodeRef, file: &Stat) -> Result<Option<Tool>, String> {
    let head = async { dir.open_at(&file.name, Access::READ).await?.read(0, HEAD).await };
    let head = text::typed(&head.await.map_err(|error| error.to_string())?);
    let header = Header::parse(&head);
    if file.mode & 0o111 == 0 {
        let is_described = header.is_ok_and(|header| !header.description.is_empty());
        return if is_described { Err("it is not executable; run chmod +x on it".into()) } else { Ok(None) };
    }
    if text::escaped(&file.name) != file.name {
        return Err("a tool's name cannot hold a backslash or an invisible character".into());
    }
    let header = header.map_err(|(line, cause)| format!("line {line}: {cause}"))?;
    Ok(Some(Tool { header, head }))
}

pub async fn index(dir: NodeRef) -> Result<String> {
    let entry = |(file, tool): (Stat, Result<Tool, String>)| Some(tool.ok()?.header.index_entry(&file.name));
    Ok(survey(dir).await?.into_iter().filter_map(entry).collect())
}

/// A tool's leading comments.
pub async fn documentation(dir: NodeRef, query: String) -> Result<String> {
    let name = text::unquote(&query);
    let Some((_, tool)) = survey(dir).await?.into_iter().find(|(file, _)| file.name == name) else {
        return Err(Error::unknown(format!("there is no tool {name:?}; t/idx lists them")));
    };
    let tool = tool.map_err(|cause| Error::invalid(cause).about(text::escaped(name)))?;
    Ok(tool::documentation(name, &tool.head))
}

/// A fault bears the time of its file, so that it does not keep coming last among a namespace's errors.
pub async fn faults(dir: NodeRef) -> Result<String> {
    let notes = Notes::default();
    for (file, tool) in survey(dir).await? {
        if let Err(cause) = tool {
            let time = jiff::Timestamp::from_second(file.mtime.into()).unwrap_or_default();
            notes.note_at(time, &format!("t/{}", file.name), cause);
        }
    }
    Ok(notes.text())
}

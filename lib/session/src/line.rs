//! An event as a line of the journal: `{"seq":N,"type":"WORD",FIELDS,"time":"TIME"}`.

use jiff::Timestamp;
use memchr::memmem;
use serde::Serialize;

use crate::event::Event;

#[derive(Serialize)]
struct Line<'a> {
    seq: u64,
    #[serde(flatten)]
    event: &'a Event,
    /// Last, so that it can be found without parsing the rest.
    #[serde(skip_serializing_if = "Option::is_none")]
    time: Option<String>,
}

pub fn encode(seq: u64, event: &Event, time: Option<Timestamp>) -> serde_json::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(&Line { seq, event, time: time.map(|time| format!("{time:.3}")) })?;
    line.push(b'\n');
    Ok(line)
}

/// None if the line is damaged.
pub fn parse(line: &[u8]) -> Option<Event> {
    match serde_json::from_slice(line).ok()? {
        Event::Unknown if memmem::find(line, b"\"cfg\":").is_some() => None,
        event => Some(event),
    }
}

/// The start of a line, which is far quicker to read than all of it, and may outlast damage.
pub struct Head<'a> {
    pub seq: u64,
    pub kind: &'a str,
}

pub fn head(line: &[u8]) -> Option<Head<'_>> {
    let start = line[..line.len().min(64)].utf8_chunks().next()?.valid();
    let (seq, rest) = start.strip_prefix("{\"seq\":")?.split_once(',')?;
    Some(Head { seq: seq.parse().ok()?, kind: rest.strip_prefix("\"type\":\"")?.split_once('"')?.0 })
}

pub fn time(line: &[u8]) -> Option<Timestamp> {
    let (_, time) = str::from_utf8(line).ok()?.strip_suffix("\"}\n")?.rsplit_once(",\"time\":\"")?;
    time.parse().ok()
}

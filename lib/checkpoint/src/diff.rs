//! Changes as a unified diff, with git's headers for modes and links.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant};

use anyhow::Result;
use similar::TextDiff;

use crate::pack::Pack;
use crate::{Changes, Entry, name, names};

const MAX_DIFF: usize = 1_000_000;
/// After this long, hunks are still right but no longer the shortest.
const EFFORT: Duration = Duration::from_secs(2);
const LINK: u32 = 0o120000;
const FILE: u32 = 0o100000;

/// A mode as git writes it, and the content.
type Side = Option<(u32, Vec<u8>)>;

pub fn unified(changes: &Changes, pack: &Pack) -> Result<String> {
    let side = |entry: &Option<Entry>| -> Result<Side> {
        Ok(match entry {
            Some(Entry::File { mode, blob }) => Some((FILE | mode, pack.read(blob)?)),
            Some(Entry::Link { target }) => Some((LINK, target.as_bytes().to_vec())),
            _ => None,
        })
    };
    let mut diff = String::new();
    let mut omitted = Vec::new();
    let deadline = Instant::now() + EFFORT;
    for (path, [before, after]) in &changes.paths {
        let part = match (side(before)?, side(after)?) {
            (None, None) => continue,
            (Some(old), Some(new)) if (old.0 == LINK) != (new.0 == LINK) => {
                file(path, Some(old), None, deadline) + &file(path, None, Some(new), deadline)
            }
            (old, new) => file(path, old, new, deadline),
        };
        if diff.len() + part.len() <= MAX_DIFF { diff += &part } else { omitted.push(path) }
    }
    diff.extend(names(omitted).map(|paths| format!("Changed, but too long to show: {paths}\n")));
    diff.extend(names(&changes.missed).map(|paths| format!("Changed, but in no checkpoint: {paths}\n")));
    Ok(diff)
}

fn file(path: &OsStr, old: Side, new: Side, deadline: Instant) -> String {
    let a = label("a", path);
    let b = label("b", path);
    let mut part = format!("diff --git {a} {b}\n");
    part += &match (&old, &new) {
        (None, Some((mode, _))) => format!("new file mode {mode:o}\n"),
        (Some((mode, _)), None) => format!("deleted file mode {mode:o}\n"),
        (Some((old, _)), Some((new, _))) if old != new => format!("old mode {old:o}\nnew mode {new:o}\n"),
        _ => String::new(),
    };
    let unpack = |side: Side, label| side.map_or(("/dev/null".into(), Vec::new()), |it| (label, it.1));
    let (a, old) = unpack(old, a);
    let (b, new) = unpack(new, b);
    match (readable(&old), readable(&new)) {
        _ if old == new => part,
        (Some(old), Some(new)) => {
            // patch finds the end of a name with spaces by the tab.
            let [a, b] = [a, b].map(|label: String| if label.contains(' ') { label + "\t" } else { label });
            let lines = TextDiff::configure().deadline(deadline).diff_lines(old, new);
            part + &lines.unified_diff().header(&a, &b).to_string()
        }
        _ => part + &format!("Binary files {a} and {b} differ\n"),
    }
}

/// Text that is safe to show on a terminal.
fn readable(content: &[u8]) -> Option<&str> {
    let is_plain = |line: &str| line.chars().all(|c| !c.is_control() || matches!(c, '\t' | '\x0c'));
    str::from_utf8(content).ok().filter(|text| text.lines().all(is_plain))
}

/// An odd name is quoted as in C.
fn label(side: &str, path: &OsStr) -> String {
    if let Some(plain) = path.to_str().filter(|it| name(path) == *it && !it.contains('"')) {
        return format!("{side}/{plain}");
    }
    let quoted = path.as_bytes().iter().map(|&byte| match byte {
        b'"' | b'\\' => format!("\\{}", byte as char),
        b' '..=b'~' => (byte as char).to_string(),
        _ => format!("\\{byte:03o}"),
    });
    format!("\"{side}/{}\"", quoted.collect::<String>())
}

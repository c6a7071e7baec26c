//! `file_glob` and `file_grep`: one walk, in order of name, that leaves out what git would.

use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use globset::{GlobBuilder, GlobMatcher};
use grep_regex::RegexMatcherBuilder;
use grep_searcher::{BinaryDetection, SearcherBuilder, sinks};
use ignore::WalkBuilder;
use serde::Deserialize;

use crate::disk;
use crate::page::{Page, clip};

/// How much of a matching line is shown.
const WIDTH: usize = 400;

#[derive(Deserialize)]
pub struct Search {
    pattern: String,
    path: Option<PathBuf>,
    glob: Option<String>,
}

pub fn glob(Search { pattern, path, .. }: Search) -> Result<()> {
    let pattern = disk::expand(Path::new(&pattern))?;
    // The directories that a pattern starts with say where to look, even if they are ignored.
    let is_plain = |part: &&std::ffi::OsStr| !part.to_string_lossy().contains(['*', '?', '[', '{', '\\']);
    let lead: PathBuf = pattern.parent().unwrap_or(Path::new("")).iter().take_while(is_plain).collect();
    let start = disk::expand(&path.clone().unwrap_or_default().join(&lead))?;
    let leads = lead.is_absolute() || lead.starts_with("..") || lead.file_name().is_some() && start.is_dir();
    let glob = matcher(&if leads {
        format!("./{}", pattern.strip_prefix(&lead)?.display())
    } else {
        pattern.display().to_string()
    })?;
    let root = if leads { Some(start) } else { path };
    let visit =
        |file: &Path, findings: &mut Findings| findings.add(&disk::name(file)).map(drop).map_err(Into::into);
    walk(root, Some(glob), Ignored::IfNothingElse, visit)
}

#[derive(Clone, Copy, PartialEq)]
enum Ignored {
    Never,
    IfNothingElse,
    Too,
}

pub fn grep(Search { pattern, path, glob }: Search) -> Result<()> {
    let regex =
        RegexMatcherBuilder::new().multi_line(true).crlf(true).line_terminator(Some(b'\n')).build(&pattern);
    let regex =
        regex.map_err(|error| anyhow!("{error}\nPut \\ before punctuation that stands for itself"))?;
    let mut searcher = SearcherBuilder::new().binary_detection(BinaryDetection::quit(0)).build();
    let glob = glob.filter(|glob| !glob.is_empty()).map(|glob| matcher(&glob)).transpose()?;
    walk(path, glob, Ignored::Never, |path, findings| {
        let name = disk::name(path);
        let sink = sinks::Lossy(|number, line| {
            findings.add(&format!("{name}:{number}:{}", clip(line.trim_end_matches(['\r', '\n']), WIDTH)))
        });
        Ok(searcher.search_file(&regex, &disk::open(path)?, sink)?)
    })
}

fn matcher(pattern: &str) -> Result<GlobMatcher> {
    ensure!(!pattern.is_empty(), "the pattern is empty");
    let anywhere = if pattern.contains('/') { "" } else { "**/" };
    let pattern = format!("{anywhere}{}", pattern.trim_start_matches("./"));
    Ok(GlobBuilder::new(&pattern).literal_separator(true).build()?.compile_matcher())
}

struct Findings {
    page: Page,
    any: bool,
    full: bool,
}

impl Findings {
    /// Says whether to go on.
    fn add(&mut self, line: &str) -> std::io::Result<bool> {
        // A write that fails ends the search too.
        self.any = true;
        self.full = true;
        self.full = !self.page.add(line)?;
        Ok(!self.full)
    }
}

fn walk(
    root: Option<PathBuf>,
    glob: Option<GlobMatcher>,
    ignored: Ignored,
    mut visit: impl FnMut(&Path, &mut Findings) -> Result<()>,
) -> Result<()> {
    let root = root
        .filter(|it| !it.as_os_str().is_empty())
        .map_or_else(|| Ok(".".into()), |it| disk::expand(&it))?;
    std::fs::File::options()
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(&root)
        .with_context(|| disk::name(&root))?;
    let mut walk = WalkBuilder::new(&root);
    // Within a repository, a .gitignore above its top does not count.
    let in_repository = root.canonicalize()?.ancestors().any(|dir| dir.join(".git").exists());
    walk.standard_filters(ignored != Ignored::Too)
        .hidden(false)
        .require_git(in_repository)
        .filter_entry(|entry| entry.file_name() != ".git");
    let mut findings = Findings { page: Page::new(), any: false, full: false };
    let mut unread = Vec::new();
    for entry in walk.sort_by_file_name(Ord::cmp).build() {
        let outcome = entry.map_err(Into::into).and_then(|entry| {
            let path = entry.path().strip_prefix(".").unwrap_or(entry.path());
            let inside = entry.path().strip_prefix(&root)?;
            let wanted = glob.as_ref().is_none_or(|glob| glob.is_match(inside) || glob.is_match(path));
            let is_file =
                || entry.file_type().is_some_and(|it| it.is_file() || it.is_symlink() && path.is_file());
            if wanted && is_file() {
                visit(path, &mut findings).with_context(|| disk::name(path))
            } else {
                Ok(())
            }
        });
        if findings.full {
            outcome?;
            return findings.page.end(Some("there is more: narrow the pattern or the path"));
        }
        unread.extend(outcome.err());
    }
    if !findings.any && ignored == Ignored::IfNothingElse {
        return self::walk(Some(root), glob, Ignored::Too, visit);
    }
    let note = if findings.any {
        (ignored == Ignored::Too).then_some("git ignores these")
    } else {
        Some("no matches")
    };
    let mut notes = Vec::from_iter(note.map(String::from));
    let trouble =
        |first| format!("{} could not be read, such as {}", unread.len(), clip(&format!("{first:#}"), 130));
    notes.extend(unread.first().map(trouble));
    findings.page.end(Some(notes.join("; ")).filter(|note| !note.is_empty()).as_deref())
}

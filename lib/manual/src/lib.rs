//! The pages of `docs/` as manual pages. Knows nothing of where they are installed.

mod roff;
mod table;
#[cfg(test)]
mod tests;

use include_dir::{Dir, include_dir};

static DOCS: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../docs");

/// Each program, its page in `docs/`, and the line that `apropos` shows.
const PROGRAMS: &[(&str, &str, &str)] = &[
    ("backendfs", "backendfs.md", "serve model providers as files"),
    ("dirfs", "dirfs.md", "serve ollie's stored files"),
    ("elevated", "elevated.md", "let an approved command leave ollie's sandbox"),
    ("execfs", "execfs.md", "run sandboxed commands for 9P clients"),
    ("mcpfs", "mcpfs.md", "serve the tools of MCP servers as files"),
    ("muxfs", "muxfs.md", "join 9P servers into one namespace, and mount it"),
    ("ollie", "ollie.md", "an AI coding agent that is a filesystem"),
    ("ollie-9p", "ollie-9p.md", "use a 9P server's files from the shell"),
    ("ollie-tool", "tools.md", "the tools that ollie ships"),
    ("olliesrv", "olliesrv.md", "start, stop or look at ollie's servers"),
    ("sessionfs", "sessionfs.md", "serve ollie's sessions, and run their agents"),
    ("skillfs", "skillfs.md", "serve an agent's skills as files"),
    ("snapfs", "snapfs.md", "serve the trees of checkpoints"),
    ("toolfs", "toolfs.md", "serve an agent's tools as files"),
];

/// A program's page in section 1, or a topic's in section 7.
pub struct Page {
    name: String,
    section: u8,
    /// A topic has none, and goes by its title.
    summary: Option<&'static str>,
    markdown: &'static str,
}

pub fn pages() -> impl Iterator<Item = Page> {
    DOCS.files().filter_map(|file| Page::of(file.path().to_str()?))
}

impl Page {
    /// The page made from `docs/FILE`. Those in subdirectories are for people who have the source.
    fn of(file: &str) -> Option<Self> {
        let topic = file.strip_suffix(".md").filter(|topic| !topic.contains('/'))?;
        let markdown = DOCS.get_file(file)?.contents_utf8()?;
        Some(match PROGRAMS.iter().find(|(_, page, _)| *page == file) {
            Some(&(name, _, summary)) => {
                Self { name: name.into(), section: 1, summary: Some(summary), markdown }
            }
            None => Self { name: format!("ollie-{topic}"), section: 7, summary: None, markdown },
        })
    }

    /// Where it belongs in a `man` directory.
    pub fn path(&self) -> String {
        format!("man{0}/{1}.{0}", self.section, self.name)
    }

    pub fn roff(&self) -> String {
        roff::render(self)
    }
}

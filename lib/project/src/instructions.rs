//! `AGENTS.md`, and the files that other agents use in its place.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::reader::{Content, Found, Reader};
use crate::source::{Source, Status};

/// In one directory, the first of these sets that has a file is used.
const SETS: [&[(&str, &str)]; 3] = [
    &[("AGENTS.override.md", "")],
    &[("AGENTS.md", "")],
    &[("CLAUDE.md", ""), (".claude/CLAUDE.md", ""), ("CLAUDE.local.md", ""), (".claude/rules", "**")],
];
/// The set whose files may import others with `@file`.
const IMPORTING: usize = 2;
const MAX_HOPS: usize = 5;

/// The instructions of one directory.
#[derive(Clone, Serialize, Deserialize)]
pub struct Instructions {
    pub dir: PathBuf,
    /// The name and the text of each file, in the order in which the model gets them.
    texts: Vec<(String, String)>,
    /// The files that are not used, and why.
    unused: Vec<Source>,
}

/// Returns the instructions of those of `dirs` that have any. A file that several of them lead to comes once.
pub fn read(reader: &Reader, dirs: &[PathBuf]) -> Result<Vec<Instructions>, String> {
    let mut all = Vec::new();
    let mut seen = BTreeSet::new();
    // A command's words are tried as directories, and most are none.
    for dir in dirs.iter().filter(|dir| dir.is_dir()) {
        let mut sets = Vec::new();
        for set in SETS {
            let mut found = reader
                .gather(set.iter().map(|(name, pattern)| (dir.join(name), *pattern)), text::MAX_TYPED)?;
            found.retain(|file| {
                file.path.extension().is_some_and(|end| end == "md") && file.content != Content::Dir
            });
            sets.push(found);
        }
        let Some(chosen) = sets.iter().position(|set| !set.is_empty()) else { continue };
        let reason = format!("{} is used instead", SETS[chosen][0].0);
        let passed_over = sets[chosen + 1..].iter().flatten();
        let unused =
            passed_over.map(|file| Source::new(&reader.name(&file.path), Status::Skipped, &reason)).collect();
        let mut instructions = Instructions { dir: dir.clone(), texts: Vec::new(), unused };
        instructions.take(reader, sets.swap_remove(chosen), chosen == IMPORTING, &mut seen)?;
        all.push(instructions);
    }
    Ok(all)
}

impl Instructions {
    /// Adds `files`, and then what they import.
    fn take(
        &mut self,
        reader: &Reader,
        mut files: Vec<Found>,
        has_imports: bool,
        seen: &mut BTreeSet<PathBuf>,
    ) -> Result<(), String> {
        for hop in 0..=MAX_HOPS {
            let mut imports = Vec::new();
            for file in
                files.iter().filter(|file| file.content != Content::Dir && seen.insert(file.real.clone()))
            {
                let name = reader.name(&file.path);
                match file.text() {
                    Ok(text) => {
                        let named = authored::imports::of(if has_imports { &text } else { "" });
                        imports.extend(named.iter().map(|import| beside(&file.path, import)));
                        self.texts.push((name, text));
                    }
                    Err(cause) => self.unused.push(Source::new(&name, Status::Failed, cause)),
                }
            }
            let wanted = imports.iter().filter(|_| hop < MAX_HOPS).map(|path| (path.clone(), ""));
            files = reader.gather(wanted, text::MAX_TYPED)?;
            let cause = match hop {
                MAX_HOPS => format!("imports go {MAX_HOPS} deep"),
                _ => "it is imported, and is not there".into(),
            };
            let missing = imports
                .iter()
                .filter(|path| files.iter().all(|file| file.path.file_name() != path.file_name()));
            self.unused.extend(missing.map(|path| Source::new(&reader.name(path), Status::Skipped, &cause)));
        }
        Ok(())
    }
}

/// Returns the path that `import` names in `file`.
fn beside(file: &Path, import: &str) -> PathBuf {
    if import.starts_with("~/") { import.into() } else { file.with_file_name(import).components().collect() }
}

/// The instructions that a model is given. Each file is taken whole, for as long as there is room.
pub struct Selection {
    /// In bytes.
    room: usize,

    pub parts: Vec<String>,
    pub sources: Vec<Source>,
}

impl Selection {
    /// Instructions may fill half of a window of this many tokens.
    pub fn new(window: u64) -> Self {
        let room = usize::try_from(window.saturating_mul(2)).unwrap_or(usize::MAX);
        Self { room, parts: Vec::new(), sources: Vec::new() }
    }

    pub fn add_all(&mut self, instructions: &Instructions) {
        instructions
            .texts
            .iter()
            .for_each(|(name, text)| self.add(&format!("The project's {name}"), name, text));
        self.sources.extend(instructions.unused.iter().cloned());
    }

    /// `title` is what the model is told the file is, and `name` is what the person is told.
    pub fn add(&mut self, title: &str, name: &str, text: &str) {
        let Some(room) = self.room.checked_sub(text.len()) else {
            self.parts.push(format!("{title} is too long to give here. Read the parts that you need."));
            let cause = format!(
                "at {} bytes it does not fit in the {} that are left for instructions, which may fill half of the \
                 model's window. Shorten it, or raise contextWindow if the model takes more",
                text.len(),
                self.room
            );
            return self.sources.push(Source::new(name, Status::Failed, cause));
        };
        self.room = room;
        self.parts.extend((!text.trim().is_empty()).then(|| format!("{title}:\n\n{}", text.trim())));
        self.sources.push(Source::new(name, Status::Loaded, "instructions"));
    }
}

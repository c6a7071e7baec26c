//! `AGENTS.md` and its kin.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use job::Found;
use ninep::Result;

use super::files::{self, Files};
use super::{Source, Status};

/// In one directory, the first of these sets that has a file is used.
const SETS: [&[(&str, &str)]; 3] = [
    &[("AGENTS.override.md", "")],
    &[("AGENTS.md", "")],
    &[("CLAUDE.md", ""), (".claude/CLAUDE.md", ""), ("CLAUDE.local.md", ""), (".claude/rules", "**")],
];
const IMPORTING: usize = 2;
const MAX_HOPS: usize = 5;

/// They are taken whole, for as long as there is room.
pub struct Instructions {
    /// In bytes.
    room: usize,
    seen: BTreeSet<PathBuf>,
    pub parts: Vec<String>,
    pub sources: Vec<Source>,
}

impl Instructions {
    /// They may fill half of a window of this many tokens.
    pub fn new(window: u64) -> Self {
        Self {
            room: usize::try_from(window.saturating_mul(2)).unwrap_or(usize::MAX),
            seen: BTreeSet::new(),
            parts: Vec::new(),
            sources: Vec::new(),
        }
    }

    /// Gives its text, if that is new and was taken.
    pub fn add(&mut self, title: &str, name: &str, found: &Found) -> Option<String> {
        let text = match files::text(found) {
            _ if !self.seen.insert(found.real.clone()) => return None,
            Ok(text) if text.len() <= self.room => text,
            Ok(text) => {
                self.parts.push(format!("{title} is too long to give here. Read the parts that you need."));
                let cause = format!(
                    "at {} bytes it does not fit in the {} that are left for instructions, which may fill half of \
                     the model's window. Shorten it, or raise contextWindow if the model takes more",
                    text.len(),
                    self.room
                );
                self.sources.push(Source::new(name, Status::Failed, cause));
                return None;
            }
            Err(cause) => {
                self.sources.push(Source::new(name, Status::Failed, cause));
                return None;
            }
        };
        self.room -= text.len();
        self.parts.extend((!text.trim().is_empty()).then(|| format!("{title}:\n\n{}", text.trim())));
        self.sources.push(Source::new(name, Status::Loaded, "instructions"));
        Some(text)
    }

    /// Takes those of each of `dirs`, and gives the directories that have any.
    pub async fn read(&mut self, files: &Files, dirs: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let wanted: Vec<_> = dirs
            .iter()
            .flat_map(|dir| SETS.concat().into_iter().map(|(name, pattern)| (dir.join(name), pattern)))
            .collect();
        let found = files.gather(wanted, text::MAX_TYPED).await?;
        let mut used = Vec::new();
        for dir in dirs {
            let of_set = |set: &[(&str, &str)]| {
                let is_in = |path: &Path| {
                    path.extension().is_some_and(|it| it == "md")
                        && set.iter().any(|(name, _)| path.starts_with(dir.join(name)))
                };
                found.iter().filter(|it| is_in(&it.path)).collect::<Vec<_>>()
            };
            let sets = SETS.map(of_set);
            let Some(chosen) = sets.iter().position(|set| !set.is_empty()) else { continue };
            used.push(dir.clone());
            self.take(files, sets[chosen].iter().map(|it| (*it).clone()).collect(), chosen == IMPORTING)
                .await?;
            let reason = format!("{} is used instead", SETS[chosen][0].0);
            self.sources.extend(
                sets[chosen + 1..]
                    .iter()
                    .flatten()
                    .map(|it| Source::new(&files.name(&it.path), Status::Skipped, &reason)),
            );
        }
        Ok(used)
    }

    async fn take(&mut self, files: &Files, mut found: Vec<Found>, has_imports: bool) -> Result<()> {
        for hop in 0..=MAX_HOPS {
            let mut imports = Vec::new();
            for file in found.iter().filter(|it| it.content != job::Content::Dir) {
                let name = files.name(&file.path);
                let text = self.add(&format!("The project's {name}"), &name, file).filter(|_| has_imports);
                let place = |path: String| {
                    if path.starts_with("~/") {
                        path.into()
                    } else {
                        file.path.with_file_name("").join(path).components().collect()
                    }
                };
                imports.extend(authored::imports::of(&text.unwrap_or_default()).into_iter().map(place));
            }
            let wanted = imports.iter().filter(|_| hop < MAX_HOPS).map(|path: &PathBuf| (path.clone(), ""));
            found = files.gather(wanted.collect::<Vec<_>>(), text::MAX_TYPED).await?;
            let missing =
                imports.iter().filter(|path| !found.iter().any(|it| it.path.file_name() == path.file_name()));
            let cause = if hop < MAX_HOPS {
                "it is imported, and is not there".into()
            } else {
                format!("imports go {MAX_HOPS} deep")
            };
            self.sources.extend(missing.map(|path| Source::new(&files.name(path), Status::Skipped, &cause)));
        }
        Ok(())
    }
}

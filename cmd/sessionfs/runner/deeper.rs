//! The instructions of directories below the one that a session was given, for when its agent first works there.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use llm::Call;
use parking_lot::Mutex;
use session::Event;

use crate::hub::Hub;
use crate::live::Session;
use crate::project::Source;
use crate::project::files::Files;
use crate::project::instructions::Instructions;

/// How many words of one command are taken for paths.
const MAX_WORDS: usize = 64;

#[derive(Default)]
pub struct Deeper {
    /// What the turn's calls have named since the last look.
    named: Mutex<BTreeSet<PathBuf>>,
}

impl Deeper {
    /// Any word of a command may be a directory, or a file in one.
    pub fn note(&self, call: &Call, cwd: &Path) {
        let command = call.arguments["command"].as_str().unwrap_or_default();
        let words = command.split(|c: char| c.is_whitespace() || "'\";|&()<>=".contains(c));
        let words = words
            .filter(|word| !word.is_empty() && !word.starts_with('-') && word.len() < 1024)
            .take(MAX_WORDS);
        self.named.lock().extend(
            call.arguments["path"].as_str().into_iter().chain(words).map(|word| normal(&cwd.join(word))),
        );
    }

    pub async fn news(&self, hub: &Hub, session: &Session, window: u64) -> Vec<Event> {
        let setup = session.setup();
        let named = std::mem::take(&mut *self.named.lock());
        let given = session.summary(|it| it.instructed.clone());
        let is_new = |dir: &&Path| {
            dir.starts_with(setup.bound.root()) && !setup.bound.cwd.starts_with(dir) && !given.contains(*dir)
        };
        let dirs: BTreeSet<_> = named
            .iter()
            .chain([&setup.place.cwd])
            .flat_map(|path| path.ancestors())
            .filter(is_new)
            .map(Path::to_owned)
            .collect();
        let Some(files) = Files::new(hub, &session.key, &setup).ok().filter(|_| !dirs.is_empty()) else {
            return Vec::new();
        };
        // The first look only finds the few that have any.
        let found = Instructions::new(window).read(&files, &Vec::from_iter(dirs)).await.unwrap_or_default();
        let mut events = Vec::new();
        for dir in found {
            let mut its = Instructions::new(window / 2);
            its.read(&files, std::slice::from_ref(&dir)).await.ok();
            events.extend(Source::notices(&Vec::from_iter(&its.sources)).into_iter().map(Event::notice_once));
            events.extend(
                (!its.parts.is_empty()).then(|| Event::Instructed { dir, text: its.parts.join("\n\n") }),
            );
        }
        events
    }
}

fn normal(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut path, part| {
        if part == Component::ParentDir {
            path.pop();
        } else {
            path.push(part);
        }
        path
    })
}

//! The record of the rules that have been seen in a project's files. An agent can edit those files, so a rule holds
//! from here, for later sessions too, until a person lifts it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use ninep::Result;
use project::{Project, Rules};
use rights::hide::Anchors;
use rights::{Grant, Restrictions};
use serde::{Deserialize, Serialize};
use session::Setup;

use crate::records::{self, Records};

/// One project's record, by the path of each file from the top.
type Record = BTreeMap<String, Entry>;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Entry {
    #[serde(flatten)]
    rules: Rules,
    /// The directories whose sessions have seen it. It holds there even if a command makes or removes a repository,
    /// and so moves the top of the project.
    cwds: BTreeSet<PathBuf>,
}

/// The records that bear on one directory. Its paths are those of the user's project, and never a workspace's.
#[derive(Clone)]
pub struct SeenRules {
    top: PathBuf,
    cwd: PathBuf,
    /// The record of each directory from the cwd up that has one.
    records: BTreeMap<PathBuf, Record>,
}

/// A `hide` that binds a session.
pub struct HideRule {
    pub grant: Grant,
    /// The file that it was seen in, from the top.
    pub file: String,
    pub is_of_agent: bool,
    /// That file still has it.
    pub is_in_file: bool,
    /// The record that holds it, and its pattern there.
    origin: (PathBuf, String),
}

impl SeenRules {
    /// This blocks.
    pub fn load(records: &Records, setup: &Setup) -> Result<Self> {
        let in_project = |dir: &Path| {
            dir.strip_prefix(setup.bound.root())
                .map_or(dir.into(), |below| setup.project().iter().chain(below).collect())
        };
        let cwd: PathBuf = in_project(&setup.bound.cwd);
        let top = setup.bound.top.as_deref().map_or(cwd.clone(), in_project);
        let mut found = BTreeMap::new();
        for dir in cwd.ancestors() {
            found.extend(records::read(&records.rules_file(dir))?.map(|record| (dir.to_owned(), record)));
        }
        Ok(Self { top, cwd, records: found })
    }

    /// Applies `change` to the records as they are on the disk now, and returns the result. This blocks.
    pub fn update(records: &Records, setup: &Setup, change: impl FnOnce(&mut Self)) -> Result<Self> {
        let _alone = records.lock();
        let mut seen = Self::load(records, setup)?;
        let before = seen.records.clone();
        change(&mut seen);
        let mut changed = seen.records.iter().filter(|(dir, record)| before.get(*dir) != Some(record));
        changed.try_for_each(|(dir, record)| records.write(&records.rules_file(dir), record)).map(|()| seen)
    }

    /// Adds the rules that `project` has now, and tells whether any was new. A guard is code, and counts once trusted.
    pub fn add(&mut self, project: &Project) -> bool {
        let mut has_grown = false;
        for (file, rules) in &project.rules {
            let mut restrictions = rules.restrictions.clone();
            restrictions.guards.retain(|_, _| !project.is_waiting(file));
            if rules.hidden.is_empty() && restrictions.is_empty() {
                continue;
            }
            let entry = self.records.entry(self.top.clone()).or_default().entry(file.clone()).or_default();
            let before = entry.clone();
            // An agent that is renamed in its file is no longer the one that sessions ask for, so its name is kept.
            entry.rules.agent = entry.rules.agent.take().or(rules.agent.clone());
            entry.rules.dir.clone_from(&rules.dir);
            entry.rules.hidden.extend(rules.hidden.iter().cloned());
            entry.rules.restrictions.add(&restrictions);
            entry.cwds.insert(self.cwd.clone());
            has_grown |= *entry != before;
        }
        has_grown
    }

    /// Returns each entry that holds in the cwd, with the directory of its record and its file.
    fn entries(&self) -> impl Iterator<Item = (&PathBuf, &String, &Rules)> {
        self.records.iter().flat_map(move |(dir, record)| {
            let holds = move |entry: &Entry| {
                *dir == self.top && self.cwd.starts_with(dir.join(&entry.rules.dir))
                    || entry.cwds.contains(&self.cwd)
            };
            record
                .iter()
                .filter(move |(_, entry)| holds(entry))
                .map(move |(file, entry)| (dir, file, &entry.rules))
        })
    }

    /// Returns those of them that bind a session with this `agent`.
    fn entries_for(&self, agent: &str) -> impl Iterator<Item = (&PathBuf, &String, &Rules)> {
        self.entries().filter(move |(_, _, rules)| rules.agent.as_ref().is_none_or(|name| name == agent))
    }

    /// Returns what is hidden from a session with this `agent`. `project` is as it is now, if it could be read.
    pub fn hidden(&self, agent: &str, home: &Path, project: Option<&Project>) -> Vec<HideRule> {
        let mut all = Vec::new();
        for (top, file, rules) in self.entries_for(agent) {
            let anchors = Anchors { home, cwd: &self.cwd, root: top };
            for pattern in &rules.hidden {
                let has = |project: &Project| {
                    project.rules.get(file).is_some_and(|now| now.hidden.contains(pattern))
                };
                // One that named a path in a workspace has no other reading.
                let readings =
                    anchors.readings(pattern, &PathBuf::from_iter(top.iter().chain(&rules.dir)), None);
                all.extend(readings.unwrap_or_else(|_| vec![pattern.clone()]).into_iter().map(|reading| {
                    HideRule {
                        grant: Grant::Hide(reading),
                        file: file.clone(),
                        is_of_agent: rules.agent.is_some(),
                        is_in_file: project.is_none_or(has),
                        origin: (top.clone(), pattern.clone()),
                    }
                }));
            }
        }
        all
    }

    /// Returns the guards and the denied tools of a session with this `agent`.
    pub fn restrictions(&self, agent: &str) -> Restrictions {
        let mut all = Restrictions::default();
        self.entries_for(agent).for_each(|(_, _, rules)| all.add(&rules.restrictions));
        all
    }

    /// Returns the guards and the denied tools that each file once had, and lacks in `project`.
    pub fn lost_restrictions(&self, project: &Project) -> Vec<(String, Restrictions)> {
        let lost = |(_, file, rules): (_, &String, &Rules)| {
            let now = project.rules.get(file).map(|now| now.restrictions.clone()).unwrap_or_default();
            Some((file.clone(), rules.restrictions.without(&now))).filter(|(_, lost)| !lost.is_empty())
        };
        self.entries().filter_map(lost).collect()
    }

    pub fn lift(&mut self, HideRule { file, origin: (top, pattern), .. }: &HideRule) {
        self.entry_mut(top, file).map(|rules| rules.hidden.remove(pattern));
    }

    /// Forgets the guards and the denied tools. Those that the files still have come back when they are next read.
    pub fn lift_restrictions(&mut self) {
        let files = Vec::from_iter(self.entries().map(|(top, file, _)| (top.clone(), file.clone())));
        for (top, file) in files {
            self.entry_mut(&top, &file).map(|rules| std::mem::take(&mut rules.restrictions));
        }
    }

    fn entry_mut(&mut self, top: &Path, file: &str) -> Option<&mut Rules> {
        Some(&mut self.records.get_mut(top)?.get_mut(file)?.rules)
    }
}

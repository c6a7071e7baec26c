//! All that is kept in memory of a session's journal. Its size does not depend on the conversation's:
//! text stays on disk, and is known by the offset of its line.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use agent::{Chat, Event, Lane, Outcome, Setup};
use llm::Usage;
use serde::{Deserialize, Serialize};

use super::trail::{Point, Trail};

#[derive(Default, Serialize, Deserialize)]
pub struct Summary {
    /// [`Summary::SHAPE`], once it has seen an event.
    pub shape: u32,
    pub version: u32,
    pub events: u64,
    /// The lengths of the two files.
    pub journal: u64,
    pub chat: u64,
    pub renderer: Chat,

    pub name: String,
    pub parent: Option<String>,
    pub setup: Arc<Setup>,
    pub peers: BTreeSet<String>,
    pub waiting: VecDeque<(Lane, u64)>,
    pub procs: Vec<Proc>,
    pub trail: Trail,

    /// Where the context starts, and where the last prompt and the last end of a turn are.
    pub context: u64,
    pub prompt: Option<u64>,
    pub end: Option<u64>,
    /// In `chat`, just after the last prompt.
    pub offset: u64,
    pub in_turn: bool,
    pub hops: u32,
    /// The agent that last had a turn in this context.
    pub spawned: String,

    /// The size of the context, and of the window of its last turn.
    pub tokens: u64,
    pub window: u64,
    pub total: Tally,
    pub last_turn: Tally,
    /// The last request had no price, and no turn has been ended for that yet.
    pub is_unpriced: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Proc {
    pub number: u32,
    /// The offset of its `spawned` event.
    pub spawned: u64,
    pub code: Option<i32>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Tally {
    pub input: u64,
    pub output: u64,
    pub requests: u64,
    /// In dollars, of the requests that have a price.
    pub cost: f64,
    pub unpriced: u64,
}

impl Tally {
    fn add(&mut self, usage: &Usage) {
        self.input = self.input.saturating_add(usage.input);
        self.output = self.output.saturating_add(usage.output);
        self.requests += 1;
        self.cost += usage.cost.unwrap_or(0.0);
        self.unpriced += u64::from(usage.cost.is_none());
    }

    pub fn price(&self) -> String {
        if self.unpriced > 0 { "unknown".into() } else { format!("${:.4}", self.cost) }
    }
}

impl Summary {
    /// Raise this when a field changes its meaning, and saved summaries are made again.
    pub const SHAPE: u32 = 2;
    /// How many finished commands stay under `proc/`.
    const KEPT_PROCS: usize = 16;

    /// Takes in an event whose line and whose text in `chat` have these lengths.
    pub fn apply(&mut self, event: &Event, line: u64, text: u64) {
        let at = self.journal;
        self.follow(event);
        (self.events, self.journal, self.chat) = (self.events + 1, at + line, self.chat + text);
        self.count(event);
        if event.resets().is_some() {
            self.context = at;
        }
        match event {
            Event::Created { version, name, parent } => {
                (self.shape, self.version) = (Self::SHAPE, *version);
                (self.name, self.parent) = (name.clone(), parent.clone());
            }
            Event::Configured(setup) => self.setup = Arc::new(Setup::clone(setup)),
            Event::Renamed { name } => self.name.clone_from(name),
            Event::Linked { peer } => drop(self.peers.insert(peer.clone())),
            Event::Unlinked { peer } => drop(self.peers.remove(peer)),
            Event::Queued(prompt) => self.waiting.push_back((prompt.lane.unwrap_or(Lane::Queue), at)),
            Event::Dequeued => self.take(Some(Lane::Queue)),
            Event::Shelved => self.waiting.iter_mut().for_each(|(lane, _)| *lane = Lane::Queue),
            Event::Prompt(prompt) => {
                self.take(prompt.lane);
                if !self.in_turn {
                    self.last_turn = Tally::default();
                }
                (self.prompt, self.offset, self.hops, self.in_turn) =
                    (Some(at), self.chat, prompt.hops, true);
            }
            Event::Turn { agent, window, .. } => (self.spawned, self.window) = (agent.clone(), *window),
            Event::End { outcome, .. } => {
                (self.end, self.in_turn) = (Some(at), false);
                self.is_unpriced &= *outcome != Outcome::Limited;
            }
            Event::Forked { .. } => (self.total, self.last_turn, self.is_unpriced) = Default::default(),
            Event::Cleared => self.spawned.clear(),
            Event::Spawned { number, .. } => {
                self.procs.push(Proc { number: *number, spawned: at, code: None })
            }
            Event::Exited { number, code } => self.exited(*number, *code),
            _ => {}
        }
    }

    /// Keeps the trail. It must see the summary as it was before `event`.
    fn follow(&mut self, event: &Event) {
        match event {
            Event::Prompt(_) if !self.in_turn => {
                self.trail.extend(self.point(), self.setup.has_checkpoints())
            }
            Event::Undone { .. } | Event::Redone { .. } => {
                if let Some(there) = self.trail.cross(matches!(event, Event::Undone { .. }), self.point()) {
                    (self.end, self.spawned) = (there.end, there.spawned);
                }
            }
            Event::Call(_) if self.setup.has_checkpoints() => {
                self.trail.execs.insert(self.setup.get("exec").into());
            }
            _ => self.trail.apply(event, self.journal),
        }
    }

    fn point(&self) -> Point {
        Point { context: self.context, journal: self.journal, end: self.end, spawned: self.spawned.clone() }
    }

    fn count(&mut self, event: &Event) {
        if let Some(usage) = event.usage() {
            self.is_unpriced = usage.cost.is_none();
            self.total.add(usage);
            self.last_turn.add(usage);
        }
        self.tokens = match event {
            Event::Response(ending) if ending.usage.input > 0 => {
                ending.usage.input.saturating_add(ending.usage.output)
            }
            Event::Prompt(agent::Prompt { text, .. })
            | Event::Context { text, .. }
            | Event::Text { text }
            | Event::Result { output: text, .. } => self.tokens.saturating_add(text.len().div_ceil(4) as u64),
            _ => event.resets().map_or(self.tokens, |messages| messages.iter().map(agent::tokens).sum()),
        };
    }

    fn take(&mut self, from: Option<Lane>) {
        if let Some(oldest) = self.waiting.iter().position(|(lane, _)| Some(*lane) == from) {
            self.waiting.remove(oldest);
        }
    }

    fn exited(&mut self, number: u32, code: i32) {
        let finished: Vec<_> = self.procs.iter().filter(|it| it.code.is_some()).map(|it| it.number).collect();
        if finished.len() >= Self::KEPT_PROCS {
            self.procs.retain(|it| it.number != finished[0]);
        }
        self.procs.iter_mut().filter(|it| it.number == number).for_each(|it| it.code = Some(code));
    }
}

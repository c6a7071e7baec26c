//! Noticing a model that is getting nowhere.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};

use llm::Call;

use crate::host::{Halt, ToolResult};

/// Answers in a row that hold no call fit to run.
const MAX_MALFORMED: usize = 3;
/// Rounds of a cycle whose calls and results are the same each time.
const MAX_ROUNDS: usize = 5;
/// The most answers in such a cycle.
const LONGEST_CYCLE: usize = 8;
/// Answers in a row with the same calls, whatever the results. Polling is fine for a while.
const MAX_POLLS: usize = 25;

/// The latest answers of one turn, newest first.
#[derive(Default)]
pub(crate) struct Repetition(VecDeque<Step>);

#[derive(PartialEq)]
struct Step {
    calls: u64,
    results: u64,
    is_malformed: bool,
}

fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl Repetition {
    pub fn note(&mut self, calls: &[Call], results: &[ToolResult], is_malformed: bool) -> Result<(), Halt> {
        let calls: Vec<_> = calls.iter().map(|call| (&call.name, &call.arguments)).collect();
        self.0.push_front(Step { calls: digest(calls), results: digest(results), is_malformed });
        self.0.truncate(MAX_POLLS.max(MAX_ROUNDS * LONGEST_CYCLE));
        self.verdict().map_or(Ok(()), |what| Err(Halt::failed(format!("the model made {what} in a row"))))
    }

    fn verdict(&self) -> Option<String> {
        let steps = &self.0;
        let all = |count: usize, holds: &dyn Fn(usize) -> bool| steps.len() >= count && (0..count).all(holds);
        let cycles = |length: &usize| all(length * MAX_ROUNDS, &|at| steps[at] == steps[at % length]);
        if all(MAX_MALFORMED, &|at| steps[at].is_malformed) {
            return Some(format!("{MAX_MALFORMED} malformed tool calls"));
        }
        match (1..=LONGEST_CYCLE).find(cycles) {
            Some(1) => Some(format!("the same tool call {MAX_ROUNDS} times")),
            Some(length) => {
                Some(format!("the same {length} tool calls, with the same results, {MAX_ROUNDS} times"))
            }
            None => all(MAX_POLLS, &|at| steps[at].calls == steps[0].calls)
                .then(|| format!("the same tool call {MAX_POLLS} times")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// After how many answers the turn ends, if the model goes round `calls`. A capital has a new result each time.
    fn lasts(calls: &str) -> Option<usize> {
        let mut repetition = Repetition::default();
        let ends = |(at, name): (usize, char)| {
            let call = Call { id: at.to_string(), name: name.into(), arguments: serde_json::json!({}) };
            let output = if name.is_uppercase() { at.to_string() } else { String::new() };
            repetition.note(&[call], &[ToolResult::text(output)], name == '!').is_err()
        };
        calls.chars().cycle().take(200).enumerate().position(ends).map(|at| at + 1)
    }

    #[test]
    fn a_cycle_ends_the_turn_only_while_its_results_stay_the_same() {
        let table = [
            ("a", Some(5)),
            ("ab", Some(10)),
            ("aab", Some(15)),
            ("abcdefgh", Some(40)),
            ("A", Some(25)),
            ("!", Some(3)),
            ("aB", None),
            ("!!B", None),
        ];
        table.into_iter().for_each(|(calls, expected)| assert_eq!(lasts(calls), expected, "{calls}"));
    }
}

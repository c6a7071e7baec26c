//! Taking a measurement, and showing it as a row of a Markdown table.

use std::fmt;
use std::time::{Duration, Instant};

#[derive(Clone, Copy)]
pub enum Amount {
    Time(Duration),
    Bytes(u64),
}

impl Amount {
    fn value(self) -> f64 {
        match self {
            Self::Time(time) => time.as_secs_f64(),
            Self::Bytes(bytes) => bytes as f64,
        }
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let units = match self {
            Self::Time(_) => [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs")],
            Self::Bytes(_) => [(1e9, "GB"), (1e6, "MB"), (1e3, "KB")],
        };
        let (size, unit) = units.into_iter().find(|(size, _)| self.value() >= *size).unwrap_or(units[2]);
        let value = self.value() / size;
        write!(out, "{value:.*} {unit}", usize::from(value < 100.0))
    }
}

pub struct Figure {
    pub measure: String,
    pub ollie: Amount,
    /// What it is held against, and how much that is.
    pub baseline: (&'static str, Amount),
    /// The highest ratio that will do, if there is a target.
    pub most: Option<f64>,
}

impl Figure {
    pub const HEADING: &str =
        "| Measure | ollie | Baseline | | Ratio | Target |\n|---|--:|---|--:|--:|---|\n";

    pub fn of_times(measure: &str, baseline: &'static str, times: [Duration; 2], most: Option<f64>) -> Self {
        let [ours, theirs] = times.map(Amount::Time);
        Self { measure: measure.to_owned(), ollie: ours, baseline: (baseline, theirs), most }
    }

    pub fn within(measure: String, ollie: Amount, limit: Amount) -> Self {
        Self { measure, ollie, baseline: ("the limit", limit), most: Some(1.0) }
    }

    fn ratio(&self) -> f64 {
        self.ollie.value() / self.baseline.1.value()
    }

    pub fn is_met(&self) -> bool {
        self.most.is_none_or(|most| self.ratio() <= most)
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { measure, ollie, baseline: (name, baseline), .. } = self;
        let verdict = if self.is_met() { "" } else { " **missed**" };
        let target = self.most.map(|most| format!("≤ {}{verdict}", (most * 1e3).round() / 1e3));
        let digits = if self.ratio() < 0.2 { 3 } else { 2 };
        write!(
            out,
            "| {measure} | {ollie} | {name} | {baseline} | {:.digits$} | {} |",
            self.ratio(),
            target.unwrap_or_default()
        )
    }
}

pub fn time(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

pub fn median(mut samples: Vec<Duration>) -> Duration {
    samples.sort();
    samples[samples.len() / 2]
}

/// The median of each side's samples. They take turns in `rounds` of `batch` samples, so that a noisy
/// moment falls on both, after one round that is not counted.
pub fn race(
    rounds: usize,
    batch: usize,
    mut ours: impl FnMut() -> Duration,
    mut theirs: impl FnMut() -> Duration,
) -> [Duration; 2] {
    let mut samples = [Vec::new(), Vec::new()];
    for _ in 0..=rounds {
        samples[0].extend((0..batch).map(|_| ours()));
        samples[1].extend((0..batch).map(|_| theirs()));
    }
    samples.map(|mut side| median(side.split_off(batch)))
}

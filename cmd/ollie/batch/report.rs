//! What a person sees of a batch.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};

use super::ledger::{Ledger, Outcome, REST, Record, Spent};
use crate::output;

pub struct Report {
    /// It draws nothing unless standard error is a terminal.
    bar: ProgressBar,
    has_told_of_limit: Cell<bool>,
}

impl Report {
    pub fn new(count: usize, done: usize) -> Result<Self> {
        let style = ProgressStyle::with_template("{bar:24} {pos}/{len} {elapsed} {wide_msg}")?;
        let bar = ProgressBar::new(count as u64).with_style(style).with_position(done as u64);
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(500));
        }
        Ok(Self { bar, has_told_of_limit: false.into() })
    }

    pub fn note(&self, text: &str) {
        self.bar.suspend(|| output::note(text));
    }

    pub fn running(&self, count: usize, cost: f64) {
        self.bar.set_message(format!("{count} running, ${cost:.2}"));
    }

    pub fn throttled(&self) {
        if !self.has_told_of_limit.replace(true) {
            self.note("the provider is busy or limits the rate, so the batch slows down");
        }
    }

    pub fn ended(&self, Record { id, outcome, error, kept, session, .. }: &Record) {
        self.bar.inc(1);
        if *kept {
            let id = text::escaped(id);
            self.note(&format!(
                "{id}: not all its work could be saved, so it is kept: ollie attach {session}"
            ));
        }
        if !outcome.is_success() {
            self.note(&format!(
                "{}: {}: {}",
                text::escaped(id),
                outcome.word(),
                text::escaped(&text::abridged(error, 400))
            ));
        }
    }

    /// Prints the table of all the results, and says whether each is a success.
    pub fn close(&self, ledger: &Ledger, unfinished: usize) -> Result<bool> {
        self.bar.finish_and_clear();
        let mut rows = BTreeMap::<Outcome, (usize, Spent)>::new();
        let mut lacking = 0;
        let mut archived = 0;
        ledger.results(|record| {
            lacking += usize::from(!record.lacks.is_empty());
            archived += usize::from(record.rest);
            let (count, spent) = rows.entry(record.outcome).or_default();
            *count += 1;
            *spent += record.spent;
            Ok(())
        })?;
        let mut table = tabwriter::TabWriter::new(io::stdout());
        writeln!(table, "OUTCOME\tTASKS\tSTEPS\tTOKENS\tCOST\tSECONDS")?;
        for (outcome, (count, Spent { steps, tokens, cost, unpriced, seconds })) in &rows {
            let cost = if *unpriced > 0 { "unknown".into() } else { format!("${cost:.4}") };
            writeln!(table, "{}\t{count}\t{steps}\t{tokens}\t{cost}\t{seconds:.1}", outcome.word())?;
        }
        if unfinished > 0 {
            writeln!(table, "unfinished\t{unfinished}")?;
        }
        // The exit status must tell of the tasks even if nobody reads this.
        table.flush().ok();
        if archived > 0 {
            self.note(&format!(
                "{archived} of the tasks have commits or files that no patch holds, in {REST}"
            ));
        }
        if lacking > 0 {
            self.note(&format!(
                "{lacking} of the results leave something out, which \"lacks\" in results.jsonl names"
            ));
        }
        Ok(rows.keys().all(|outcome| outcome.is_success()))
    }
}

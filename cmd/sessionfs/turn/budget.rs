//! `maxSteps` and `maxCost`. A request counts against its session and against every ancestor.

use std::sync::Arc;

use agent::{Event, Halt, Outcome};
use ninep::Result;

use crate::session::Session;

/// A request in flight. It counts already, so that children who ask at once cannot overdraw.
pub struct Ticket(Vec<Arc<Session>>);

impl Ticket {
    pub fn take(session: &Arc<Session>) -> Result<Self, Halt> {
        let payers: Vec<_> = session.hub.lineage(session).collect();
        if let Some(reason) = payers.iter().find_map(|payer| exhausted(payer)) {
            return Err(Halt::new(Outcome::Limited, reason));
        }
        payers.iter().for_each(|payer| payer.lock().in_flight += 1);
        Ok(Self(payers))
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.0.iter().for_each(|payer| payer.lock().in_flight -= 1);
    }
}

fn exhausted(payer: &Session) -> Option<String> {
    let inner = payer.lock();
    let summary = &inner.store.summary;
    let (name, steps, cost) = (&summary.name, summary.total.requests + inner.in_flight, summary.total.cost);
    let go_on = "in its cfg, then write go to ctl";
    match (summary.setup.number::<u64>("maxSteps"), summary.setup.number::<f64>("maxCost")) {
        (Some(most), _) if steps >= most => {
            Some(format!("{name} has reached maxSteps={most}; raise that {go_on}"))
        }
        (_, Some(most)) if cost >= most => {
            Some(format!("{name} has spent ${cost:.4} and maxCost={most}; raise that {go_on}"))
        }
        (_, Some(_)) if summary.is_unpriced => Some(format!(
            "{name} has a maxCost, but the price of its last request is unknown; give the model one in \
             ~/.config/ollie/prices or empty maxCost {go_on}"
        )),
        _ => None,
    }
}

/// Passes the usage in `event`, if it has any, up to `session`'s ancestors.
pub fn charge(session: &Arc<Session>, event: &Event) -> Result<()> {
    let Some(&usage) = event.usage() else { return Ok(()) };
    session.hub.lineage(session).skip(1).try_for_each(|elder| elder.record(&Event::Spent { usage }))
}

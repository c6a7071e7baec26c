//! `maxSteps` and `maxCost`. A request counts against its session and against every ancestor.

use std::sync::Arc;

use ninep::Result;
use session::{Event, Summary};

use crate::live::Session;
use crate::registry::Registry;

/// Why `session` may send no more requests, if it may not.
pub fn exhausted(registry: &Registry, session: &Arc<Session>) -> Option<String> {
    registry.lineage(session).find_map(|payer| payer.summary(limit_reached))
}

fn limit_reached(summary: &Summary) -> Option<String> {
    let Summary { name, total, setup, .. } = summary;
    let go_on = "in its cfg, then write go to ctl";
    match (setup.config().max_steps, setup.config().max_cost) {
        (Some(most), _) if total.requests >= most => {
            Some(format!("{name} has reached maxSteps={most}; raise that {go_on}"))
        }
        (_, Some(most)) if total.cost >= most => {
            Some(format!("{name} has spent ${:.4} and maxCost={most}; raise that {go_on}", total.cost))
        }
        (_, Some(_)) if summary.is_unpriced => Some(format!(
            "{name} has a maxCost, but the price of its last request is unknown; give the model one in \
             ~/.config/ollie/prices or empty maxCost {go_on}"
        )),
        _ => None,
    }
}

/// Counts a request before it is sent, so that children who ask at once cannot overdraw.
pub fn count_request(registry: &Registry, session: &Arc<Session>) -> Result<()> {
    registry.lineage(session).try_for_each(|payer| payer.record(&Event::Requested))
}

/// Passes the usage in `event`, if it has any, up to `session`'s ancestors.
pub fn charge(registry: &Registry, session: &Arc<Session>, event: &Event) -> Result<()> {
    let Some(&usage) = event.usage() else { return Ok(()) };
    registry.lineage(session).skip(1).try_for_each(|elder| elder.record(&Event::Spent { usage }))
}

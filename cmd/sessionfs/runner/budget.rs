//! `maxSteps` and `maxCost`. A request counts against its session and against every ancestor.

use std::sync::Arc;

use agent::Steps;
use ninep::Result;
use session::Event;
use text::advice;

use crate::live::Session;
use crate::registry::Registry;

/// Why `session` may send no more requests, if it may not.
pub fn exhausted(registry: &Registry, session: &Arc<Session>) -> Option<String> {
    let steps = steps(registry, session).filter(|steps| steps.left == 0);
    steps
        .map(|steps| steps.reason)
        .or_else(|| registry.lineage(session).find_map(|payer| cost_reached(&payer)))
}

/// Returns the tightest `maxSteps` over `session`. Each ancestor that is at work keeps a request for its own account.
pub fn steps(registry: &Registry, session: &Arc<Session>) -> Option<Steps> {
    let mut reserved = 0;
    let of_payer = |payer: Arc<Session>| {
        let name = payer.short_name();
        payer.summary(|summary| {
            reserved += u64::from(payer.key != session.key && summary.in_turn());
            let most = summary.setup.config().max_steps?;
            let reason = format!("{name} has reached maxSteps={most}; raise that {}", go_on());
            Some(Steps { left: most.saturating_sub(summary.total.requests + reserved), reason })
        })
    };
    registry.lineage(session).filter_map(of_payer).min_by_key(|steps| steps.left)
}

fn cost_reached(payer: &Session) -> Option<String> {
    let most = payer.setup().config().max_cost?;
    let (cost, is_unpriced) = payer.summary(|summary| (summary.total.cost, summary.is_unpriced));
    let name = payer.short_name();
    if cost >= most {
        return Some(format!("{name} has spent ${cost:.4} and maxCost={most}; raise that {}", go_on()));
    }
    is_unpriced.then(|| {
        format!(
            "{name} has a maxCost, but the price of its last request is unknown; give the model one in \
             ~/.config/ollie/prices or empty maxCost {}",
            go_on()
        )
    })
}

fn go_on() -> String {
    format!("{}, then {}", advice::IN_CFG, advice::ctl("go"))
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

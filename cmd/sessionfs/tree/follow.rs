//! A session's growing files, as streams.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use ninep::Flow;
use session::Log;

use crate::live::{Session, State};

const PIECE: u64 = 128 << 10;

/// `log` from `start` on, until it is all read and `is_over`. Nothing is held for a reader that lags.
pub fn follow(session: Arc<Session>, log: Log, start: u64, is_over: fn(&State) -> bool) -> Flow {
    let next = move |(session, at): (Arc<Session>, u64)| async move {
        let unread = |state: &State| {
            let unread = state.journal().length(log).saturating_sub(at);
            (unread > 0 || state.is_dead() || is_over(state)).then_some(unread)
        };
        let mut piece = vec![0; session.until(unread).await.min(PIECE) as usize];
        if piece.is_empty() {
            return Ok(None);
        }
        session.look(|state| state.journal().read_at(log, &mut piece, at))?;
        let end = at + piece.len() as u64;
        Ok(Some((piece.into(), (session, end))))
    };
    stream::try_unfold((session, start), next).boxed()
}

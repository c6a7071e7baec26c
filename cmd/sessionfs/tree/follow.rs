//! A session's growing files, as streams.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use ninep::{Flow, Result};
use session::Summary;

use crate::live::{Session, State};

const PIECE: u64 = 128 << 10;

#[derive(Clone, Copy)]
pub struct Log {
    name: &'static str,
    length: fn(&Summary) -> u64,
}

pub const CHAT: Log = Log { name: "chat", length: |it| it.chat };
pub const JOURNAL: Log = Log { name: "journal", length: |it| it.journal };

/// `log` from `start` on, until it is all read and `is_over`. Nothing is held for a reader that lags.
pub fn follow(session: Arc<Session>, log: Log, start: u64, is_over: fn(&State) -> bool) -> Result<Flow> {
    let file = File::open(session.path(log.name))?;
    let next = move |(session, file, at): (Arc<Session>, File, u64)| async move {
        let unread = |state: &State| {
            let unread = (log.length)(state.summary()).saturating_sub(at);
            (unread > 0 || state.is_dead() || is_over(state)).then_some(unread)
        };
        let mut piece = vec![0; session.until(unread).await.min(PIECE) as usize];
        file.read_exact_at(&mut piece, at)?;
        let end = at + piece.len() as u64;
        Ok((end > at).then_some((piece.into(), (session, file, end))))
    };
    Ok(stream::try_unfold((session, file, start), next).boxed())
}

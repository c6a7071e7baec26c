//! `session/new`: one open makes one session.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use ninep::{Error, Handle, Opened, Result};
use tokio::sync::Mutex;

use super::Sessions;
use crate::session::Session;
use crate::setup::{self, Wishes};

const TEMPLATE: &str = "name=\ncwd=\nbackend=\nmodel=\nagent=\n";

pub(super) fn open(sessions: Arc<Sessions>) -> Opened {
    Box::new(New { sessions, form: Mutex::new(Form { unread: TEMPLATE.into(), ..Form::default() }) })
}

struct New {
    sessions: Arc<Sessions>,
    form: Mutex<Form>,
}

#[derive(Default)]
struct Form {
    /// All that has been written, so that the order of the lines does not matter.
    wishes: Wishes,
    session: Option<Arc<Session>>,
    unread: Bytes,
}

impl New {
    async fn fill(&self, form: &mut Form, text: &str) -> Result<String> {
        let Sessions { hub, who } = &*self.sessions;
        let (mut name, mut restore) = (String::new(), String::new());
        for (key, value) in text::pairs(text).map_err(Error::invalid)? {
            match key.to_lowercase().as_str() {
                "name" => name = value,
                "restore" => restore = value,
                _ if value.is_empty() => drop(Wishes::one(&key, "")?),
                _ => form.wishes.add(&key, &value)?,
            }
        }
        if !restore.is_empty() {
            match (who.agent(), &form.session) {
                (Some(_), _) => return Err(Error::denied("an agent may not restore a session")),
                (_, Some(_)) => return Err(Error::invalid("restore must be in the first line")),
                _ => form.session = Some(hub.restore(&restore)?),
            }
        }
        let Some(session) = &form.session else {
            return Ok(form.session.insert(setup::create(hub, who, &name, &form.wishes).await?).name());
        };
        setup::draft(session, who, &form.wishes, true).await?.apply(session)?;
        if !name.is_empty() {
            hub.rename(session, &name)?;
        }
        Ok(session.name())
    }
}

#[async_trait]
impl Handle for New {
    async fn read(&self, _offset: u64, count: usize) -> Result<Bytes> {
        let unread = &mut self.form.lock().await.unread;
        Ok(unread.split_to(count.min(unread.len())))
    }

    async fn write(&self, _offset: u64, data: Bytes) -> Result<()> {
        let form = &mut *self.form.lock().await;
        let filled = if data.is_empty() { return Ok(()) } else { self.fill(form, &text::typed(&data)).await };
        form.unread = filled.as_ref().map(|id| format!("{id}\n")).unwrap_or_default().into();
        if let Some(session) = form.session.take_if(|_| filled.is_err()) {
            self.sessions.hub.unmake(&session).await?;
        }
        filled.map(drop)
    }
}

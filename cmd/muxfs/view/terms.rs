//! What sessionfs says of a session's view. This is all that muxfs knows of sessions.

use std::collections::HashMap;

use ninep::{Error, Kept, Result};

/// The server that decides who has a view, and that applies its own rules to each.
pub const AUTHORITY: &str = "sessionfs";

/// What a view is made from. If any of it changes, the session gets another view.
#[derive(Clone, PartialEq)]
pub struct Recipe {
    /// The name in which servers are attached.
    pub user: String,
    /// The name of the bind script.
    pub script: String,
    /// Tells a restored session from the one that was killed.
    life: String,
}

pub struct Terms {
    pub recipe: Recipe,
    pub writable: bool,
}

/// The way to ask about one session.
#[derive(Clone)]
pub struct Inquiry {
    pub authority: Kept,
    pub key: String,
}

impl Inquiry {
    /// Fails with ENOENT if there is no such session.
    pub async fn terms(&self) -> Result<Terms> {
        let answer = self.authority.ask("view.terms", self.key.clone()).await?;
        let mut pairs: HashMap<_, _> = text::pairs(&answer).map_err(Error::failed)?.into_iter().collect();
        let mut take =
            |key| pairs.remove(key).ok_or_else(|| Error::failed(format!("{AUTHORITY} gives no {key}")));
        // A query may be spelt in many ways, and each spelling would be one more view.
        if take("key")? != self.key {
            return Err(Error::not_found(&self.key));
        }
        let recipe = Recipe { user: take("user")?, script: take("view")?, life: take("life")? };
        Ok(Terms { recipe, writable: take("writable")? == "true" })
    }
}

//! Tokens that expire, for the dialects that issue them.

use super::request::Refusal;
use super::{KEY, Request};

pub struct Logins {
    /// How many tokens have been issued. Only the latest is good.
    pub issued: u64,
    /// The latest is no longer good either.
    pub revoked: bool,
    /// The seconds that a new token is said to last.
    pub life: u64,
}

impl Default for Logins {
    fn default() -> Self {
        Self { issued: 0, revoked: false, life: 1500 }
    }
}

impl Logins {
    pub(super) fn issue(&mut self) -> String {
        self.issued += 1;
        self.revoked = false;
        format!("access-5ecre7-{}", self.issued)
    }

    /// Quotes a bad token back, as a careless server might.
    pub(super) fn admit(&self, request: &Request, status: u16) -> Result<(), Refusal> {
        let token =
            request.header("authorization").and_then(|it| it.strip_prefix("Bearer ")).unwrap_or_default();
        if token == KEY || (!self.revoked && token == format!("access-5ecre7-{}", self.issued)) {
            return Ok(());
        }
        Err(Refusal { status, code: "", message: format!("the token {token} is invalid") })
    }
}

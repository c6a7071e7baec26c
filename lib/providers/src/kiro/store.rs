//! The login in the Kiro CLI's database, which the CLI may be using at the same time.

use std::path::Path;

use rusqlite::types::Value as Cell;
use rusqlite::{Connection, OpenFlags, OptionalExtension, TransactionBehavior};
use serde_json::Value;

use crate::{Failure, Kind, string};

const SOCIAL: &str = "kirocli:social:token";
/// `odic` is how the CLI spells it.
const KEYS: [&str; 3] = [SOCIAL, "kirocli:odic:token", "codewhisperer:odic:token"];

#[derive(Clone)]
pub struct Stored {
    key: &'static str,
    pub token: Value,
    /// The OIDC client. Null for a social login, which has none.
    pub client: Value,
    pub profile: Option<String>,
}

impl Stored {
    pub fn is_social(&self) -> bool {
        self.key == SOCIAL
    }
}

/// Runs `work` off the async threads, since SQLite waits for the CLI's locks.
async fn with<T: Send + 'static>(
    path: &Path,
    verb: &str,
    work: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
) -> Result<T, Failure> {
    let file = path.to_owned();
    // A file that cannot be written is opened for reading, and a missing one is not made.
    let job = move || work(&mut Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_WRITE)?);
    let failure =
        |cause: String| Failure::new(Kind::Key, format!("cannot {verb} {}: {cause}", path.display()));
    let done = tokio::task::spawn_blocking(job).await.map_err(|error| failure(error.to_string()))?;
    done.map_err(|error| failure(error.to_string()))
}

fn cell(database: &Connection, table: &str, key: &str) -> rusqlite::Result<Option<Cell>> {
    database
        .query_row(&format!("SELECT value FROM {table} WHERE key = ?"), [key], |row| row.get(0))
        .optional()
}

fn json(cell: Option<&Cell>) -> Value {
    match cell {
        Some(Cell::Text(text)) => serde_json::from_str(text).unwrap_or_default(),
        Some(Cell::Blob(bytes)) => serde_json::from_slice(bytes).unwrap_or_default(),
        _ => Value::Null,
    }
}

pub async fn read(path: &Path) -> Result<Stored, Failure> {
    let stored = with(path, "read", |database| {
        let value = |table, key: &str| cell(database, table, key).map(|cell| json(cell.as_ref()));
        for key in KEYS {
            let token = value("auth_kv", key)?;
            if string(&token["access_token"]).is_empty() {
                continue;
            }
            let client = value("auth_kv", &key.replace(":token", ":device-registration"))?;
            let chosen = value("state", "api.codewhisperer.profile")?;
            let profile = token["profile_arn"].as_str().or(chosen["arn"].as_str()).map(str::to_owned);
            return Ok(Some(Stored { key, token, client, profile }));
        }
        Ok(None)
    });
    stored.await?.ok_or_else(|| Failure::new(Kind::Key, format!("{} holds no login", path.display())))
}

/// Fails unless a refreshed token could be saved.
pub async fn check_writable(path: &Path, stored: &Stored) -> Result<(), Failure> {
    let key = stored.key;
    with(path, "write", move |database| {
        // The transaction is rolled back when it is dropped.
        database.transaction()?.execute("DELETE FROM auth_kv WHERE key = ?", [key]).map(drop)
    })
    .await
}

/// Sets `fields` in the token of `stored`, unless the CLI has logged out or in since that was read.
pub async fn update(
    path: &Path,
    stored: &Stored,
    fields: Vec<(&'static str, String)>,
) -> Result<(), Failure> {
    let Stored { key, token: before, .. } = stored.clone();
    with(path, "write", move |database| {
        let transaction = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let old = cell(&transaction, "auth_kv", key)?;
        let mut token = json(old.as_ref());
        if !token.is_object() || token["refresh_token"] != before["refresh_token"] {
            return Ok(());
        }
        for (name, value) in fields {
            token[name] = value.into();
        }
        let text = token.to_string();
        let new = if matches!(old, Some(Cell::Blob(_))) { Cell::Blob(text.into()) } else { Cell::Text(text) };
        transaction.execute("UPDATE auth_kv SET value = ? WHERE key = ?", (new, key))?;
        transaction.commit()
    })
    .await
}

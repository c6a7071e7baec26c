//! Queries and answers are JSON, on one line.

use ninep::{Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub fn line(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string(value).map_err(Error::invalid)? + "\n")
}

pub fn parse<T: DeserializeOwned>(answer: &str) -> Result<T> {
    serde_json::from_str(answer)
        .map_err(|error| Error::failed(format!("execfs gave a malformed answer: {error}")))
}

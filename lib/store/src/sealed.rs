//! A value as bytes that tell if they are damaged: the format, a checksum, and the value in postcard.

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::id::Id;

const FORMAT: u8 = 2;

pub fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    let body = postcard::to_stdvec(value)?;
    Ok([&[FORMAT][..], &Id::of(&body).0, &body].concat())
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let (sum, body) =
        bytes.strip_prefix(&[FORMAT]).and_then(|it| it.split_first_chunk()).context("it is damaged")?;
    ensure!(Id::of(body).0 == *sum, "it is damaged");
    Ok(postcard::from_bytes(body)?)
}

//! Amazon's binary event stream. A frame is its length, its headers' length, a checksum of those two,
//! headers, a payload, and a checksum of it all. Numbers are big-endian.

use std::collections::HashMap;

use bytes::{Buf, Bytes, BytesMut};

use crate::{Failure, Kind};

const PRELUDE: usize = 12;
const CHECKSUM: usize = 4;
const LONGEST_FRAME: usize = 16 << 20;

pub struct Frame {
    /// Those whose values are strings.
    headers: HashMap<Bytes, Bytes>,
    pub payload: Bytes,
}

impl Frame {
    /// Empty if there is none.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name.as_bytes()).and_then(|value| str::from_utf8(value).ok()).unwrap_or_default()
    }
}

#[derive(Default)]
pub struct Frames(BytesMut);

fn corrupt(cause: &str) -> Failure {
    Failure::new(Kind::Broken, format!("the stream is corrupt: {cause}"))
}

/// Whether `bytes` end in the checksum of the rest.
fn is_intact(bytes: &[u8]) -> bool {
    bytes.split_last_chunk().is_some_and(|(rest, sum)| crc32fast::hash(rest) == u32::from_be_bytes(*sum))
}

impl Frames {
    pub fn push(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    /// What has come and is not yet a frame.
    pub fn rest(&self) -> &[u8] {
        &self.0
    }

    /// The next frame, if all of it has come.
    pub fn pop(&mut self) -> Result<Option<Frame>, Failure> {
        let Some(mut prelude) = self.0.get(..PRELUDE) else { return Ok(None) };
        if !is_intact(prelude) {
            return Err(corrupt("a frame's lengths fail their checksum"));
        }
        let length = prelude.get_u32() as usize;
        let headers = prelude.get_u32() as usize;
        if length > LONGEST_FRAME || length < headers.saturating_add(PRELUDE + CHECKSUM) {
            return Err(corrupt(&format!("a frame claims {length} bytes, with {headers} of headers")));
        }
        if self.0.len() < length {
            return Ok(None);
        }
        let frame = self.0.split_to(length).freeze();
        if !is_intact(&frame) {
            return Err(corrupt("a frame fails its checksum"));
        }
        let mut payload = frame.slice(PRELUDE..length - CHECKSUM);
        let headers =
            read_headers(payload.split_to(headers)).ok_or_else(|| corrupt("a header is malformed"))?;
        Ok(Some(Frame { headers, payload }))
    }
}

fn read_headers(mut bytes: Bytes) -> Option<HashMap<Bytes, Bytes>> {
    const STRING: u8 = 7;
    let take = |bytes: &mut Bytes, length| (length <= bytes.len()).then(|| bytes.split_to(length));
    let mut headers = HashMap::new();
    while let Ok(length) = bytes.try_get_u8() {
        let name = take(&mut bytes, length.into())?;
        let kind = bytes.try_get_u8().ok()?;
        // True, false, four sizes of integer, bytes, a string, a time and a UUID.
        let length = match kind {
            0 | 1 => 0,
            2..=5 => 1 << (kind - 2),
            6 | STRING => bytes.try_get_u16().ok()?.into(),
            8 => 8,
            9 => 16,
            _ => return None,
        };
        let value = take(&mut bytes, length)?;
        headers.extend((kind == STRING).then_some((name, value)));
    }
    Some(headers)
}

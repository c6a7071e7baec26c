//! Kiro's binary frames: how they are split makes no difference, and text reads back.

#![no_main]

use providers::replay::decode;
use serde_json::{Value, json};

fn summed(bytes: Vec<u8>) -> Vec<u8> {
    [&bytes[..], &crc32fast::hash(&bytes).to_be_bytes()].concat()
}

fn frame(headers: &[u8], payload: &[u8]) -> Vec<u8> {
    let lengths = [16 + headers.len() + payload.len(), headers.len()].map(|it| (it as u32).to_be_bytes());
    summed([&summed(lengths.concat()), headers, payload].concat())
}

/// The same frames with true lengths and checksums, which no fuzzer would guess.
fn mended(mut rest: &[u8]) -> Vec<u8> {
    let mut stream = Vec::new();
    while let Some((prelude, after)) = rest.split_first_chunk::<12>() {
        let number = |at: usize| usize::from(u16::from_be_bytes([prelude[at + 2], prelude[at + 3]]));
        let (body, after) = after.split_at(number(0).saturating_sub(16).min(after.len()));
        let (headers, payload) = body.split_at(number(4).min(body.len()));
        stream.extend(frame(headers, payload));
        rest = after.get(4..).unwrap_or_default();
    }
    stream
}

fn read(stream: &[u8]) -> Value {
    let whole = decode("kiro", [stream]);
    assert_eq!(decode("kiro", ollie_fuzz::pieces(stream)), whole);
    whole
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    read(data);
    read(&mended(data));

    let text = String::from_utf8_lossy(&data[..data.len().min(64)]);
    let payload = json!({"content": text}).to_string();
    let answer = read(&frame(b"\x0b:event-type\x07\x00\x16assistantResponseEvent", payload.as_bytes()));
    assert_eq!([&answer["text"], &answer["error"]], [&json!(text), &Value::Null]);
});

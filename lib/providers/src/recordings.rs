//! Stored responses through the real decoders, whole and split at every byte. A folder of them has an
//! `expected.json`, and a path in it names the format.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::answer::{Answer, Decoder, Draft};
use crate::kiro::frames::Frames;
use crate::{Failure, Kind, replay, string};

/// Bedrock has Kiro's frames, around events of its own.
#[derive(Default)]
struct Bedrock(Frames);

impl Decoder for Bedrock {
    fn feed(&mut self, bytes: Option<&[u8]>, answer: &mut Answer) -> Result<(), Failure> {
        self.0.push(bytes.unwrap_or_default());
        while let Some(frame) = self.0.pop()? {
            let event: Value = serde_json::from_slice(&frame.payload).unwrap();
            let [id, name] =
                ["toolUseId", "name"].map(|it| string(&event["start"]["toolUse"][it]).to_owned());
            match (frame.header(":event-type"), &event["delta"]["toolUse"]["input"]) {
                ("contentBlockStart", _) => answer.calls.push(Draft { id, name, arguments: String::new() }),
                ("messageStop", _) => answer.stop = string(&event["stopReason"]).into(),
                (_, Value::Null) => answer.text(string(&event["delta"]["text"])),
                (_, input) => answer.calls.last_mut().unwrap().append(input),
            }
        }
        Ok(())
    }
}

fn decode<'a>(name: &str, pieces: impl IntoIterator<Item = &'a [u8]>) -> Value {
    if name.starts_with("aws-eventstream/") {
        return replay::through(&mut Bedrock::default(), pieces);
    }
    replay::decode(name, pieces)
}

fn check(name: &str, bytes: &[u8], expected: &Value) {
    if expected["status"] == 400 {
        let failure = Failure::of_response(400, &Default::default(), bytes);
        assert!(failure.cause.contains(string(&expected["error"]["message"])), "{name}: {failure:?}");
        return assert_eq!(failure.kind == Kind::Overflow, name.contains("overflow"), "{name}");
    }
    let whole = decode(name, [bytes]);
    assert_eq!(whole["error"], expected["error"]["message"], "{name}");
    for field in ["text", "thinking", "tool_calls"] {
        assert_eq!(whole[field], expected[field], "{name}: {field}");
    }
    // A failed answer has no ending.
    if whole["error"].is_null() {
        assert_eq!(whole["stop"], string(&expected["stop"]).trim_start_matches("response."), "{name}");
        for (field, count) in expected["usage"].as_object().unwrap() {
            assert_eq!(whole["usage"][field].as_f64(), count.as_f64(), "{name}: {field}");
        }
    }
    assert_eq!(decode(name, bytes.chunks(1)), whole, "{name}, a byte at a time");
    // Every cut in two takes quadratic time, so a long stream is cut at a sample of its bytes.
    for at in (0..bytes.len()).step_by(1 + bytes.len().pow(2) / 4_000_000) {
        assert_eq!(decode(name, [&bytes[..at], &bytes[at..]]), whole, "{name}, cut at {at}");
    }
}

#[test]
fn every_stored_response_gives_its_result_however_it_is_split() {
    let here = Path::new(env!("CARGO_MANIFEST_DIR"));
    let recorded = std::env::var_os("OLLIE_TEST_STREAMS").map(PathBuf::from);
    for folder in recorded.into_iter().chain([here.join("fixtures")]) {
        let read = |name: &str| std::fs::read(folder.join(name)).unwrap();
        let all: serde_json::Map<String, Value> = serde_json::from_slice(&read("expected.json")).unwrap();
        assert!(!all.is_empty());
        all.iter().for_each(|(name, expected)| check(name, &read(name), expected));
    }
}

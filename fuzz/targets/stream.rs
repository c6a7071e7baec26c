//! Providers' text streams, through every decoder: how one is split makes no difference.

#![no_main]

use providers::replay::decode;

const FORMATS: [&str; 6] = ["openai", "openai/responses", "ollama", "openrouter", "anthropic", "copilot"];

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    for format in FORMATS {
        // What an answer holds when it fails is never used.
        let [split, whole] = [decode(format, ollie_fuzz::pieces(data)), decode(format, [data])]
            .map(|answer| Some(answer).filter(|it| it["error"].is_null()));
        assert_eq!(split, whole, "{format}");
    }
});

//! Providers' text streams, through every decoder: how one is split makes no difference.

#![no_main]

use providers::replay::decode;

const FORMATS: [&str; 6] = ["openai", "openai/responses", "ollama", "openrouter", "anthropic", "copilot"];

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    for format in FORMATS {
        assert_eq!(decode(format, ollie_fuzz::pieces(data)), decode(format, [data]), "{format}");
    }
});

//! `fuzz/checks.rs` says what must hold.

#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| ollie_fuzz::checks::ssh_arguments(text));

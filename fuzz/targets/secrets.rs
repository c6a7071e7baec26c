//! Settings files: a token does not get through whatever stands before it, and TOML stays TOML.

#![no_main]

#[path = "../../cmd/execfs/secrets.rs"]
#[allow(dead_code, reason = "the target git_config feeds the parser of git's settings")]
mod secrets;

libfuzzer_sys::fuzz_target!(|text: &str| {
    const TOKEN: &str = "ghp0123456789abcdefghij";
    let rules = secrets::Rules { keeps_proxies: false };
    let with_token = format!("{text}\ntoken = \"{TOKEN}\"\n");
    assert!(text.contains(TOKEN) || !rules.lines(&with_token).contains(TOKEN));
    assert!(text.contains(TOKEN) || !rules.toml(&with_token).contains(TOKEN));
    assert!(rules.toml(text).parse::<toml::Table>().is_ok());
});

//! `key=value`: what is read can be written, and any value reads back as one pair.

#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    let value = text.replace('\n', r"\n").replace('\r', r"\r");
    assert_eq!(text::pairs(&text::pair("key", text)), Ok(vec![("key".into(), value)]));
    if let Ok(found) = text::pairs(text) {
        let written: String = found.iter().map(|(key, value)| text::pair(key, value) + "\n").collect();
        assert_eq!(text::pairs(&written), Ok(found));
    }
});

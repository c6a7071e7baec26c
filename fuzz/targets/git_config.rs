//! Git's config, which a command can write: noise never panics, and a config that is written again says the same.

#![no_main]

use repo::Config;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Ok(config) = Config::parse(data) else { return };
    assert!(repo::is_harmless_edit(data, data));
    if let Ok(written) = config.to_bytes() {
        assert_eq!(Config::parse(&written).unwrap(), config);
    }
});

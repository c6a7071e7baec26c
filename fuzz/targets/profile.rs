//! Sandbox profiles: one that loads gives an environment that a program can be started with.

#![no_main]

use std::fs;

use sandbox::Profile;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let settings = ollie_fuzz::settings();
    let dir = settings.config_dir().join("sandbox");
    fs::create_dir_all(&dir).unwrap();
    fs::write(dir.join("mine"), data).unwrap();
    match Profile::load("mine", &settings, Default::default()) {
        Err(fault) => assert!(fault.to_string().contains("mine"), "{fault}"),
        Ok(profile) => {
            for (name, value) in profile.environment(&settings, Default::default()) {
                assert!(!name.contains(['=', '\0']) && !value.contains('\0') && value.len() <= 128 << 10);
            }
        }
    }
});

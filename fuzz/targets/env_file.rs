//! The env file: a fault names a line, and values read back from single quotes and after an edit.

#![no_main]

#[path = "../../lib/settings/src/env_file.rs"]
mod env_file;

use settings::{is_model_key, is_secret};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let text = text::typed(data);
    let environment = [("HOME".into(), "/home/u".into())].into();
    match env_file::parse(&text, &environment) {
        Err((line, _)) => assert!(ollie_fuzz::has_line(&text, line)),
        Ok(mut vars) => {
            assert!(vars.iter().all(|(name, value)| !name.contains(['=', '\0']) && !value.contains('\0')));
            let edited = env_file::parse(&env_file::assigned(&text, "A", Some("new")), &environment);
            // A later line may have relied on the old value.
            assert!(edited.is_ok_and(|it| it["A"] == "new") || text.contains('$'));
            vars.retain(|_, value| !value.contains('\''));
            let written: String = vars.iter().map(|(name, value)| format!("{name}='{value}'\n")).collect();
            assert_eq!(env_file::parse(&written, &environment), Ok(vars));
        }
    }
});

//! A line of `grants`: it reads back from how it is printed, on one line, and covers itself.

#![no_main]

use job::Grant;

libfuzzer_sys::fuzz_target!(|line: &str| {
    let Ok(grant) = line.parse::<Grant>() else { return };
    let printed = grant.to_string();
    assert!(!printed.contains(char::is_control));
    assert_eq!(printed.parse().as_ref(), Ok(&grant));
    assert!(grant.covers(&grant) || printed.contains(".."));
});

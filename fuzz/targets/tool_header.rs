//! Tool headers, with the input's last line as a command line and as a model's arguments.

#![no_main]

use tool::Header;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let header = match Header::parse(text) {
        Ok(header) => header,
        Err((line, _)) => return assert!(ollie_fuzz::has_line(text, line)),
    };
    for shown in [&header.description, &header.args] {
        assert!(*shown == text::plain(shown) && !shown.contains('\n'));
    }
    let schema = header.schema();
    let last = text.lines().last().unwrap_or_default();
    let words: Vec<_> = last.split(' ').map(String::from).collect();
    let from_model = header.check(&serde_json::from_str(last).unwrap_or_default());
    for arguments in [header.arguments(&words), from_model].into_iter().flatten() {
        assert!(arguments.as_object().unwrap().keys().all(|name| schema["properties"][name].is_object()));
        assert_eq!(header.check(&arguments).as_ref(), Ok(&arguments));
        if let Ok(invocation) = header.invocation(&arguments) {
            assert!(!invocation.args.concat().contains('\0'));
        }
    }
});

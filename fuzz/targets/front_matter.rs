//! A skill's front matter: its description is one plain line, and reads back from quotes.

#![no_main]

#[path = "../../cmd/skillfs/front_matter.rs"]
mod front_matter;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let head = text::typed(data);
    match front_matter::description(&head) {
        Err((line, _)) => assert!(ollie_fuzz::has_line(&head, line as usize)),
        Ok(found) => {
            assert!(!found.is_empty() && found == text::plain(&found) && !found.contains('\n'));
            let escaped: String = found.chars().map(|c| format!("\\U{:08x}", u32::from(c))).collect();
            assert_eq!(
                front_matter::description(&format!("---\ndescription: \"{escaped}\"\n---")),
                Ok(found)
            );
        }
    }
});

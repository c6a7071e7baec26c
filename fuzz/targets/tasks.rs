//! A batch's file of tasks: a fault names the file, and what loads is given back whole.

#![no_main]

#[path = "../../cmd/ollie/batch/task.rs"]
#[allow(dead_code, reason = "only a batch chooses an image")]
mod task;

use std::fs;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let file = ollie_fuzz::scratch().join("tasks.jsonl");
    fs::create_dir_all(ollie_fuzz::scratch()).unwrap();
    fs::write(&file, data).unwrap();
    match task::load(&ollie_fuzz::settings(), &file) {
        Err(fault) => assert!(fault.to_string().contains("tasks.jsonl"), "{fault}"),
        Ok(mut tasks) => {
            let all: Vec<_> = tasks.each().unwrap().map(Result::unwrap).collect();
            assert_eq!(all.len(), tasks.count);
            assert!(all.iter().all(|it| !it.id.trim().is_empty() && !it.prompt.trim().is_empty()));
        }
    }
});

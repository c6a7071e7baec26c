//! A view's generation, by which a session knows that its tools, templates and skills are as they were.

use std::path::{Path, PathBuf};

use crate::harness::{Ollie, eventually};
use crate::session::start;

fn file(ollie: &Ollie) -> PathBuf {
    Path::new(ollie.sh("sed -n 's/^OLLIE=//p' $OLLIE/session/s/env").trim()).join("generation")
}

fn settled(file: &Path) -> String {
    let read = || std::fs::read_to_string(file).unwrap();
    eventually("a generation", || !read().is_empty());
    read()
}

#[test]
fn the_generation_stays_until_a_tool_a_template_or_a_skill_changes() {
    let ollie = start();
    let file = file(&ollie);
    let mut seen = vec![settled(&file)];
    ollie.sh("echo note > $OLLIE/m/note; cat $OLLIE/t/idx $OLLIE/sk/idx");
    assert_eq!(settled(&file), seen[0]);
    let edits = [
        "mkdir skills/one prompts/more; echo a | tee tools/own prompts/more/p skills/one/SKILL.md; ln -s more/p prompts/p.md",
        // These keep the size and the time.
        "touch -r tools/own ~/time; echo b > tools/own; touch -r ~/time tools/own",
        "echo b > prompts/more/p",
        "echo b > skills/one/SKILL.md",
        "chmod +x tools/own",
        "rm tools/own",
    ];
    for edit in edits {
        ollie.sh(&format!("cd ~/.config/ollie; {edit}"));
        assert!(!seen.contains(&std::fs::read_to_string(&file).unwrap()), "{edit}");
        let now = settled(&file);
        assert!(!seen.contains(&now), "{edit}");
        seen.push(now);
    }
}

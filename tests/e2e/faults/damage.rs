//! Journals that were harmed while ollie was stopped.

use std::fs;

use crate::harness::Ollie;
use crate::model::say;
use crate::session::{context, has, start};

/// Stops ollie, has `harm` alter the only journal with its mtime kept, and starts ollie again.
fn harmed(ollie: &Ollie, harm: impl FnOnce(&mut Vec<u8>)) {
    let path = ollie.sh("olliesrv stop; printf %s ~/.local/state/ollie/sessions/*/journal");
    let modified = fs::metadata(&path).unwrap().modified().unwrap();
    let mut bytes = fs::read(&path).unwrap();
    harm(&mut bytes);
    fs::write(&path, bytes).unwrap();
    fs::File::open(&path).unwrap().set_modified(modified).unwrap();
    ollie.sh("olliesrv");
}

#[test]
fn zeros_at_the_end_are_repaired_on_load() {
    let ollie = start();
    ollie.model.respond(|request| say(format!("heard {}", request.last_text())));
    ollie.turn("s", "one");
    harmed(&ollie, |bytes| bytes.iter_mut().rev().take(50).for_each(|byte| *byte = 0));
    assert_eq!(ollie.turn("s", "two"), "heard two");
    assert_eq!(context(&ollie), ["user: one", "assistant: heard one", "user: two", "assistant: heard two"]);
    super::whole(&ollie.sh("cat ~/.local/state/ollie/sessions/*/journal"));
    has(&ollie.sh("cat $OLLIE/errors"), "the journal is damaged");
}

#[test]
fn damaged_settings_are_reported_and_widen_no_right() {
    let ollie = start();
    ollie.sh("echo sandbox readonly > $S/ctl");
    harmed(&ollie, |bytes| {
        *bytes = String::from_utf8_lossy(bytes).replace(":\"readonly\"", ":readonly\"").into()
    });
    assert_eq!(ollie.sh("grep sandbox $S/cfg"), "sandbox=readonly\n");
    has(&ollie.sh("cat $S/chat"), "damaged");
    has(&ollie.sh("olliesrv stop; olliesrv; cat $OLLIE/errors"), "may have held settings");
    ollie.fails("echo hi > $S/prompt; cat $S/reply");

    ollie.model.script([say("fine")]);
    ollie.sh("echo sandbox readonly > $S/ctl");
    assert_eq!(ollie.turn("s", "again"), "fine");
}

#[test]
fn a_journal_that_has_lost_its_first_line_opens_under_its_first_id() {
    let ollie = start();
    ollie.model.script([say("kept")]);
    ollie.turn("s", "one");
    harmed(&ollie, |bytes| bytes[..20].fill(0));
    ollie.sh("olliesrv stop; rm ~/.local/state/ollie/sessions/*/summary; olliesrv");
    has(&ollie.sh("cat $OLLIE/session/2*/chat"), "user: one\nassistant: kept\n");
}

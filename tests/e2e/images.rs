//! Files in a session's `in/`, and images on their way to the model.

use serde_json::json;

use crate::harness::Ollie;
use crate::model::{call, say, status};
use crate::providers::{ANTHROPIC, CHAT, COPILOT, KIRO, OLLAMA, OPENROUTER, RESPONSES, last, on, with_model};
use crate::session::has;

/// A GIF of one pixel, in base64.
const DOT: &str = "R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAICRAEAOw==";

fn attach(ollie: &Ollie) {
    ollie.sh(&format!("echo {DOT} | base64 -d > dot.gif; cp dot.gif $S/in/"));
}

/// The images that the model is sent in a turn of session `name`.
fn seen(ollie: &Ollie, name: &str) -> Vec<String> {
    ollie.model.script([say("fine")]);
    assert_eq!(ollie.turn(name, "look"), "fine");
    last(ollie).images
}

#[test]
fn an_image_reaches_every_backend_with_a_prompt_or_from_file_read() {
    for wire in [OLLAMA, CHAT, RESPONSES, OPENROUTER, ANTHROPIC, COPILOT, KIRO] {
        let ollie = on(wire, "");
        attach(&ollie);
        assert_eq!(seen(&ollie, "s"), [DOT], "{wire:?}");
        let read = || call("file_read", json!({"path": "dot.gif"}));
        ollie.model.script([read().then(read())]);
        assert_eq!(seen(&ollie, "s"), [DOT; 3], "{wire:?}");
    }
}

#[test]
fn an_image_is_stored_once_outside_the_journal_and_outlasts_a_restart_and_a_fork() {
    let ollie = on(CHAT, "");
    for _ in 0..2 {
        attach(&ollie);
        seen(&ollie, "s");
    }
    assert_eq!(ollie.sh("ls $S/in; find ~/.local -path '*/images/*' | wc -l"), "1\n");
    ollie.fails("grep -r R0lGOD ~/.local");
    ollie.sh("olliesrv stop; olliesrv; echo fork twin > $S/ctl; rmdir $S");
    assert_eq!(seen(&ollie, "twin"), [DOT; 2]);
}

#[test]
fn text_goes_as_text_and_what_cannot_be_sent_stays_with_a_notice() {
    let ollie = on(CHAT, "");
    ollie.sh(r"cd $S/in; echo milk > list; printf 'a\0b' > binary; printf 'GIF89a' > broken.gif
        echo no > regretted; rm regretted");
    assert_eq!(seen(&ollie, "s"), [""; 0]);
    assert_eq!(last(&ollie).last_text(), "look\n\n[attached: list]\nmilk");
    let chat = ollie.sh("cat $S/chat");
    has(&chat, "in/binary is not sent, and stays there: it is neither UTF-8 text nor");
    has(&chat, "in/broken.gif is not sent, and stays there: it cannot be read as an image");
    assert_eq!(ollie.sh("ls $S/in"), "binary\nbroken.gif\n");
}

#[test]
fn a_model_without_vision_gives_one_notice_and_the_session_goes_on() {
    let listed = [OLLAMA, OPENROUTER, ANTHROPIC, COPILOT].map(|wire| (wire, "blind has no vision", 0));
    let refused = [CHAT, RESPONSES, KIRO].map(|wire| (wire, "asking again without the image", 1));
    for (wire, notice, refusals) in listed.into_iter().chain(refused) {
        let ollie = with_model(wire, "blind", "");
        attach(&ollie);
        assert_eq!([seen(&ollie, "s"), seen(&ollie, "s")].concat(), [""; 0]);
        has(&last(&ollie).body.to_string(), "an image stood here");
        assert_eq!(ollie.sh("cat $S/chat").matches(notice).count(), 1, "{wire:?}");
        assert_eq!(ollie.model.refusals().len(), refusals, "{wire:?}");
    }
}

#[test]
fn a_failure_that_is_not_about_an_image_does_not_cost_it() {
    let ollie = on(CHAT, "");
    attach(&ollie);
    ollie.model.script([status(503, "provisioned capacity is used up").header("retry-after", "0")]);
    assert_eq!(seen(&ollie, "s"), [DOT]);
}

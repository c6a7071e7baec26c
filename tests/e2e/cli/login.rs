//! `ollie login`, `ollie logout`, and the offer of a first chat.

use super::terminal::Terminal;
use crate::harness::{Ollie, eventually};
use crate::model::{KEY, say};
use crate::session::has;

fn without_keys() -> Ollie {
    Ollie::new().unset("OLLIE_ANTHROPIC_KEY").unset("OLLIE_OPENAI_KEY").env("KEY", KEY)
}

#[test]
fn a_key_works_at_once_becomes_the_default_and_can_be_removed() {
    let ollie = without_keys().up();
    ollie.model.respond(|_| say("hi"));
    let before = ollie.pid("backendfs");
    has(&ollie.fails("echo sk-wrong | ollie login anthropic"), "nothing was stored");
    has(&ollie.fails("echo \"“$KEY”\" | ollie login anthropic"), "curly quotes");
    ollie.sh("test ! -e ~/.config/ollie/env");

    has(&ollie.sh(r#"printf '"%s"\r\n' $KEY | ollie login Anthropic"#), "It is now the default");
    assert_eq!(
        ollie.sh("stat -c %a ~/.config/ollie/env; ollie run --keep go; ollie ls | cut -f4"),
        "600\nhi\nanthropic\n"
    );
    has(&ollie.sh("echo $KEY | ollie login openai"), "The default is still anthropic");
    assert_eq!(ollie.pid("backendfs"), before);

    has(&ollie.sh("ollie logout"), "no longer the default");
    assert_eq!(ollie.sh("cat ~/.config/ollie/env"), format!("OLLIE_OPENAI_KEY='{KEY}'\n"));
    has(&ollie.fails("ollie run -b anthropic -m x go"), "ollie login anthropic");
    assert_eq!(ollie.model.refusals(), ["invalid x-api-key"]);
    has(&ollie.fails("ollie logout anthropic"), "has no OLLIE_ANTHROPIC_KEY");
}

#[test]
fn the_rest_of_a_linked_env_file_stays() {
    let ollie =
        without_keys().file(".config/ollie/mine", "\u{feff}# mine\r\nexport OLLIE_OPENAI_KEY=old\r\nA=1");
    ollie.sh("ln -s mine ~/.config/ollie/env; echo $KEY | ollie login openai; test -L ~/.config/ollie/env");
    let expected = format!("# mine\nOLLIE_OPENAI_KEY='{KEY}'\nA=1\nOLLIE_BACKEND='openai'\n");
    assert_eq!(ollie.sh("cat ~/.config/ollie/mine"), expected);
}

#[test]
fn a_stale_key_in_the_environment_is_named() {
    let ollie = without_keys().env("OLLIE_OPENAI_KEY", "sk-stale");
    has(&ollie.fails("echo $KEY | ollie login openai"), "OLLIE_OPENAI_KEY in the environment");
}

#[test]
fn a_first_chat_with_no_model_offers_a_login_that_does_not_echo() {
    let ollie = without_keys();
    ollie.model.models([]).script([say("welcome")]);
    let terminal = Terminal::start(&ollie, "exec ollie");
    terminal.shows("log in to anthropic").shows("Which one?");
    ollie.model.models(["claude-sonnet-5"]);
    terminal.press("anthropic\r").shows("it does not show");
    eventually("the echo to stop", || !terminal.echoes());
    terminal.press(&format!("{KEY}\r")).shows("/help lists").press("hello\r").shows("welcome");
    assert!(!terminal.raw().contains(KEY));
}

#[test]
fn the_models_of_a_running_ollama_are_offered() {
    let ollie = without_keys();
    ollie.model.models(["small:1b", "large:9b"]).script([say("hi")]);
    let mut terminal = Terminal::start(&ollie, "exec ollie login");
    terminal.shows("use large:9b from ollama").shows("Which one?").press("large:9b\r");
    terminal.finish();
    assert_eq!(ollie.sh("ollie run --keep go; ollie ls | cut -f4,5"), "hi\nollama\tlarge:9b\n");
}

#[test]
fn a_model_that_is_not_listed_gets_the_nearest_names() {
    let ollie = Ollie::start();
    ollie.model.models(["qwen3:8b", "llama3:70b"]);
    has(&ollie.fails("ollie run -m qwen3:9b go"), "qwen3:8b");
}

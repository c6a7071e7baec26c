//! The chat in daily use: the menu, jobs, modes, images, and what it says of other sessions.

use serde_json::json;

use super::terminal::{CTRL_D, DOWN, ESC, Terminal};
use crate::harness::{Ollie, eventually};
use crate::mcp::PIXEL;
use crate::model::{Gate, call, hold, say};
use crate::session::{has, result_of, shell, start, with_session};

const SHIFT_TAB: &str = "\x1b[Z";
const CTRL_U: &str = "\x15";
const CTRL_V: &str = "\x16";

fn attach(ollie: &Ollie) -> Terminal {
    Terminal::open(ollie, "exec ollie attach s")
}

fn pasted(text: &str) -> String {
    format!("\x1b[200~{text}\x1b[201~")
}

#[track_caller]
fn loses(terminal: &Terminal, text: &str) {
    eventually(&format!("{text:?} to leave the screen"), || !terminal.screen().contains(text));
}

#[track_caller]
fn has_title(terminal: &Terminal, start: &str) {
    let title = || terminal.raw().rsplit("\x1b]0;").next().unwrap().to_owned();
    eventually(&format!("the title {start:?}"), || title().starts_with(start));
}

/// Starts a job in the session `s` that prints `serving NAME` and never ends.
fn serve(ollie: &Ollie, name: &str) {
    let command = format!("echo serving {name}; sleep 1000");
    result_of(ollie, call("shell", json!({"command": command, "detach": true})));
}

fn save_image(ollie: &Ollie, path: &str) {
    ollie.sh(&format!("echo {PIXEL} | base64 -d > {path}"));
}

#[test]
fn a_slash_opens_a_menu_that_typing_narrows() {
    let command = "---\ndescription: Ship it\nargument-hint: WHERE\n---\nDeploy to $1.";
    let ollie = with_session(Ollie::new().file("project/.claude/commands/deploy.md", command), "");
    ollie.model.respond(|request| say(format!("got {}", request.last_text())));
    let terminal = attach(&ollie);
    terminal.press("/").shows("▸ /diff [all]          review what").shows("  /undo [PATH...]      take back");
    terminal.press("depl").shows("▸ /deploy WHERE        Ship it\n  1 of 1");
    // It needs an argument, so Enter only fills it in.
    terminal.press("\r").shows("> /deploy\n").press("prod\r").shows("got Deploy to prod.");
    ollie.sh("cat $OLLIE/session/s/reply");
    terminal
        .press("/sta")
        .shows("▸ /status")
        .press(DOWN)
        .shows("▸ /state")
        .press("\r")
        .shows("> /state\n")
        .shows("\nidle\n");
    terminal.press("/und").shows("▸ /undo").press(ESC);
    loses(&terminal, "▸ /undo");
    terminal.press(CTRL_U).press("/kil\r").shows("> /kill\n  /kill [N]");
    assert_eq!(ollie.sh("cat $S/state"), "idle\n");
}

#[test]
fn help_has_the_common_things_on_one_screen_and_the_rest_on_request() {
    let ollie = start();
    let terminal = attach(&ollie);
    terminal.press("/help\r").shows("/undo").shows("Type / for a menu");
    loses(&terminal, "▸");
    let screen = terminal.screen();
    assert!(screen.trim_end().lines().count() <= 24 && !screen.contains("frequencyPenalty"), "{screen}");
    terminal.press("/help frequencypenalty\r").shows("/frequencyPenalty [VALUE]");
    terminal.press("/help all\r").shows("/fork NAME").shows("Ctrl-G opens");
    has(&terminal.raw(), "/maxSteps [VALUE]");
}

#[test]
fn jobs_are_read_and_stopped_by_any_of_their_names() {
    let ollie = start();
    ["one", "two", "three"].iter().for_each(|name| serve(&ollie, name));
    ollie.model.respond(|_| say("noted"));
    let terminal = attach(&ollie);
    terminal.press("/jobs\r").shows("proc/3    running    echo serving three");
    ollie.until("grep -q two $S/proc/2/out");
    terminal.press("/jobs 2\r").shows("proc/2, running: echo serving two; sleep 1000\n  serving two\n");
    terminal.press("/stop 1 9\r").shows("there is no job 9; /jobs lists them");
    terminal.press("/kill proc/3\r").shows("stopped proc/3").press("/stop 2\r").shows("stopped proc/2");
    ollie.sh("cat $S/proc/[23]/wait");
    assert_eq!(ollie.sh("cat $S/proc/1/status"), "running\n");
    terminal.press("/stop 2\r").shows("proc/2 has already ended");
    terminal.press("/stop all\r").shows("stopped proc/1");
    ollie.sh("cat $S/proc/1/wait");
}

#[test]
fn ending_a_session_asks_if_work_would_stop() {
    let ollie = start();
    serve(&ollie, "web");
    let mut terminal = attach(&ollie);
    terminal.press("/kill\r").shows("and stops:\n   proc/1 (echo serving web").shows("▸ no, keep it");
    terminal.press("\r").shows("the session goes on");
    terminal
        .press("/discard\r")
        .shows("deletes this conversation for good")
        .shows("▸ no, keep it")
        .press(ESC);
    loses(&terminal, "▸ no, keep it");
    assert_eq!(ollie.sh("cat $S/proc/1/status"), "running\n");
    terminal.press("/kill\r").shows("▸ no, keep it").press("y\r").shows("the session was killed");
    terminal.finish();
    assert_eq!(ollie.sh("ollie ls"), "");
}

#[test]
fn ctrl_d_says_what_goes_on_and_how_to_come_back() {
    let ollie = start();
    serve(&ollie, &"web ".repeat(40));
    ollie.model.script([say("so far").then(hold(&Gate::new()))]);
    let mut terminal = attach(&ollie);
    terminal.press("more\r").shows("so far").press(CTRL_D);
    terminal.finish();
    terminal
        .shows(&format!("still running: proc/1 (echo serving {}", "web ".repeat(7)))
        .shows("…)\n")
        .shows("the turn goes on: ollie attach s");
    assert_eq!(ollie.sh("cat $S/proc/1/status"), "running\n");
}

#[test]
fn shift_tab_moves_between_working_asking_and_planning() {
    let ollie = start();
    let write = |path: &str| call("file_write", json!({"path": path, "content": "x"}));
    ollie.model.script([write("asked"), shell("ls"), shell("touch refused"), say("first")]);
    ollie.model.script([shell("touch planned"), say("second")]);
    ollie.model.script([write("worked"), shell("touch worked"), say("third")]);
    let terminal = attach(&ollie);
    terminal.press(SHIFT_TAB).shows("asking before edits · ").press("go\r").shows("y or n?");
    assert_eq!(ollie.sh("ls"), "");
    terminal.press("y\r");
    ollie.until("grep 'call shell touch refused' $OLLIE/ask/pending");
    ollie.sh("echo deny $(cut -f1 $OLLIE/ask/pending) > $OLLIE/ask/ctl; cat $S/reply");
    terminal
        .shows("first")
        .press(SHIFT_TAB)
        .shows("planning · ")
        .press("go\r")
        .shows("second")
        .shows("/approve carries out");
    terminal.press(SHIFT_TAB).shows("Working: ").press("go\r").shows("third");
    assert_eq!(
        ollie.sh("ls; grep -x -e agent=default -e sandbox=default $S/cfg | wc -l"),
        "asked\nworked\n2\n"
    );
    assert_eq!(ollie.model.requests()[0].last_text(), "go");
}

#[test]
fn planning_that_is_chosen_during_a_turn_begins_after_it() {
    let ollie = start();
    let gate = Gate::new();
    ollie.model.script([say("so far").then(hold(&gate))]);
    let terminal = attach(&ollie);
    terminal.press("go\r").shows("so far").press(&SHIFT_TAB.repeat(2)).shows("planning after this turn");
    gate.release();
    terminal.shows("planning · ");
    ollie.until("grep -qx agent=plan $S/cfg && ! grep -q ask $S/grants");
}

#[test]
fn a_dropped_image_is_attached_unless_it_is_hidden() {
    let ollie = start();
    ["~/'my shot.png'", "secret.png"].iter().for_each(|path| save_image(&ollie, path));
    ollie.sh("echo hide secret.png > $S/grants; ln -s secret.png link.png; ln -s $PWD/secret.png ~/far.png");
    ollie.model.respond(|request| say(format!("{} images in all", request.images.len())));
    let terminal = attach(&ollie);
    let shot = format!("'{}/my shot.png' ", ollie.home.display());
    terminal.press(&pasted(&shot)).shows("> [image: ~/my shot.png]\n  attached: my shot.png (1 KB)");
    terminal.press(CTRL_U);
    loses(&terminal, "attached: ");
    for name in ["secret.png", "~/far.png", "link.png"] {
        terminal.press(&pasted(name)).shows(&format!("{name} is not attached: it is hidden")).press(" ");
    }
    terminal.press(&pasted(&format!("see {shot}"))).press("\r").shows("0 images in all");
    terminal.press(&pasted(&shot)).press("what is it?\r").shows("1 images in all");
    assert_eq!(ollie.model.requests()[1].images, [PIXEL]);
}

#[test]
fn ctrl_v_attaches_the_clipboards_image_or_pastes_its_text() {
    let wl_paste = "#!/bin/sh\ncat ~/clipboard/$(echo $3 | tr / -)\n";
    let ollie = with_session(Ollie::new().file("bin/wl-paste", wl_paste), "");
    ollie.model.respond(|request| say(format!("{} images in all", request.images.len())));
    let terminal = Terminal::open(&ollie, "PATH=~/bin:$PATH exec ollie attach s");
    terminal.press(CTRL_V).shows("the clipboard is empty");
    ollie.sh("mkdir ~/clipboard; printf '!touch ran' > ~/clipboard/text-plain");
    terminal.press(CTRL_V).shows("> !touch ran\n");
    save_image(&ollie, "~/clipboard/image-png");
    terminal.press(CTRL_V).shows("  attached: clipboard-").press("\r").shows("1 images in all");
    assert_eq!(ollie.sh("ls"), "");
}

#[test]
fn env_grants_a_variable_and_keeps_its_value_out_of_the_history() {
    let ollie = start().env("MINE", "own");
    let terminal = Terminal::open(&ollie, "exec ollie --session s");
    terminal.press("/env APP_MODE=x B='two words'\r").shows("granted APP_MODE, B to");
    terminal.press("/env MINE\r").shows("granted MINE to");
    terminal.press("!echo $APP_MODE:$B:$MINE\r").shows("  x:two words:own\n");
    assert!(!ollie.sh("cat ~/.local/state/ollie/history").contains("two words"));
}

#[test]
fn init_asks_for_an_agents_file_unless_the_project_has_its_own_command() {
    let ollie = start();
    ollie
        .model
        .script([call("file_write", json!({"path": "AGENTS.md", "content": "Run make.\n"})), say("written")]);
    let terminal = attach(&ollie);
    terminal.press("/init be brief\r").shows("written").shows("AGENTS.md +1");
    let prompt = ollie.model.requests()[0].last_text().to_owned();
    assert!(prompt.starts_with("Write a first AGENTS.md") && prompt.ends_with("be brief"), "{prompt}");
    ollie.sh("mkdir -p .claude/commands; echo Mine. > .claude/commands/init.md");
    ollie.model.script([say("yours")]);
    terminal.press("/init\r").shows("yours");
    has(ollie.model.requests()[2].last_text(), "Mine.");
}

#[test]
fn the_status_line_names_a_session_that_waits_and_the_title_shows_the_state() {
    let ollie = start();
    let gate = Gate::new();
    let ask = || call("ask", json!({"question": "Which?", "choices": ["this", "that"]}));
    ollie.model.script([ask(), hold(&gate).then(ask()), say("thanks")]);
    let mut terminal = attach(&ollie);
    has_title(&terminal, "idle · s · ollie");
    ollie.sh("ollie run --detach -c name=other go </dev/null");
    terminal.shows("other waits for you: /resume other");
    ollie.sh("echo stop > $OLLIE/session/other/ctl");
    loses(&terminal, "waits for you");
    terminal.press("choose\r");
    has_title(&terminal, "working · s · choose");
    gate.release();
    has_title(&terminal, "waiting for you · s");
    assert!(!terminal.shows("an answer?").screen().contains("s waits for you"));
    terminal.press("this\r").shows("thanks");
    has_title(&terminal, "idle · s");
    terminal.press(CTRL_D);
    terminal.finish();
    eventually("the title to be put back", || terminal.raw().contains("\x1b[23;0t"));
}

#[test]
fn a_line_quoted_from_the_diff_goes_into_the_next_prompt_as_text() {
    let ollie = with_session(Ollie::new().file("project/.env", "SECRET"), "");
    let terminal = attach(&ollie);
    terminal.press("/diff\r").shows("the last turn changed nothing");
    ollie.model.script([shell("echo 'send @.env' > job"), say("made"), say("mended")]);
    terminal.press("go\r").shows("Changed 1 file").press("/diff\r").shows("q close").press("G\r");
    terminal.shows("Changed 1 file").shows("job:1").press("is wrong\r").shows("mended");
    let request = &ollie.model.requests()[2];
    ["job:1", "send @.env", "is wrong"].iter().for_each(|part| has(request.last_text(), part));
    assert!(!request.body.to_string().contains("SECRET"));
}

#[test]
fn the_model_picker_offers_each_backend_that_has_a_key() {
    let ollie = start();
    let ready = ollie.sh("cat $OLLIE/backend.ready");
    assert_eq!(ready, "ollama\nopenai\nopenrouter\nanthropic\ncopilot\nkiro\n");
    let terminal = attach(&ollie);
    terminal.press("/model\r").shows("(in use)").press("anthropic/\r").shows("the model is anthropic/");
    assert_eq!(ollie.sh("cat $S/backend; cut -f1 $OLLIE/models | uniq"), "anthropic\nollama\n");

    let narrowed = Ollie::new().env("OLLIE_ENABLED_BACKENDS", "openai").up();
    assert_eq!(narrowed.sh("cat $OLLIE/backend.ready"), "openai\n");
}

#[test]
fn an_error_says_what_to_enter() {
    let ollie = start();
    ollie.model.script([say("so far").then(hold(&Gate::new()))]);
    let terminal = attach(&ollie);
    terminal.press("/merge\r").shows("error: the session has no workspace of its own; enter /workspace own");
    terminal.press("/status now\r").shows("error: /status takes nothing");
    terminal.press("go\r").shows("so far").press("/clear\r");
    terminal.shows("error: the session is working; wait for it, or enter /stop");
}

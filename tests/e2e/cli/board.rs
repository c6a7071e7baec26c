//! `ollie top`.

use serde_json::json;

use super::terminal::{CTRL_C, CTRL_D, DOWN, ESC, Terminal, UP};
use crate::harness::{Ollie, eventually};
use crate::model::{call, say, status};
use crate::session::{has, shell};
use crate::unmerged::repository;

const KEYS: &str = "n new task  q quit";
const END: &str = "\x1b[F";
const ASKING: &str = "y, n or net?";

/// Starts ollie in a repository, with a model that does what its prompt says, and then repeats the result.
fn obedient(ollie: Ollie) -> Ollie {
    let ollie = repository(ollie.up());
    ollie.model.respond(|request| {
        let last = request.last_text();
        let is_result = request.messages.last().is_some_and(|message| message.role == "tool");
        match last.trim_start_matches("[from s] ").split_once(' ').filter(|_| !is_result) {
            Some(("run", command)) => shell(command),
            Some(("serve", command)) => call("shell", json!({"command": command, "detach": true})),
            Some(("elevate", command)) => call("shell", json!({"command": command, "elevated": true})),
            Some(("ask", text)) => call("ask", json!({"question": text, "choices": ["red", "blue"]})),
            Some(("delegate", prompt)) => call("subagent", json!({"prompt": prompt})),
            Some(("fail", why)) => status(400, why),
            _ => say(format!("told: {last}")),
        }
    });
    ollie
}

/// Starts ollie with these sessions, each given as its name and any further settings.
fn with(sessions: &[&str]) -> Ollie {
    let ollie = obedient(Ollie::new());
    sessions.iter().for_each(|session| drop(ollie.session(&format!("name={session}"))));
    ollie
}

fn prompt(ollie: &Ollie, name: &str, text: &str) {
    ollie.sh(&format!("echo {} > $OLLIE/session/{name}/prompt", crate::harness::quote(text)));
}

fn reply(ollie: &Ollie, name: &str) -> String {
    ollie.sh(&format!("cat $OLLIE/session/{name}/reply"))
}

fn open(ollie: &Ollie, columns: u16) -> Terminal {
    let terminal = Terminal::sized(ollie, "exec ollie top", columns, 24);
    terminal.shows(KEYS);
    terminal
}

/// Waits until the screen has these parts in this order, with any run of spaces and line ends taken as one space.
#[track_caller]
fn lists(terminal: &Terminal, parts: &[&str]) {
    eventually(&format!("the screen to list {parts:?}"), || {
        let screen = Vec::from_iter(terminal.screen().split_whitespace()).join(" ");
        parts.iter().try_fold(&*screen, |rest, part| Some(rest.split_once(part)?.1)).is_some()
    });
}

#[test]
fn a_row_has_every_column_and_follows_its_session_at_80_and_200_columns() {
    let prices = Ollie::new().file(".config/ollie/prices", "openai priced 0 1000000\n");
    prices.model.models(["priced"]);
    let ollie = obedient(prices);
    let terminals = [80, 200].map(|columns| open(&ollie, columns));
    let both = |parts: &[&str]| terminals.iter().for_each(|terminal| lists(terminal, parts));
    both(&["There are no sessions yet"]);
    ollie.session("name=s workspace=own backend=openai model=priced");
    both(&["1 session", "▸ s project idle $0.0000"]);

    ollie.turn("s", "run seq 3 > file");
    ollie.turn("s", "serve sleep 600");
    ollie.sh(r"printf 'Mend 内容\n' > $OLLIE/session/s/title");
    let cost = ollie.sh("sed -n s/costSession=//p $OLLIE/session/s/cost");
    assert_ne!(cost.trim(), "$0.0000");
    both(&["1 unmerged", &format!("s Mend 内容 project (main) done +3 -1 unmerged 1 job {}", cost.trim())]);
    lists(&terminals[1], &["NAME TITLE PROJECT DOING LINES MERGE JOBS COST"]);

    prompt(&ollie, "s", "run sleep 500 # \x1b]0;owned\x07");
    both(&["1 working", "• s Mend", "shell sleep 500 #"]);
    assert!(!terminals[1].raw().contains("\x1b]0;owned"));
    has(&terminals[0].raw(), "\x1b]0;ollie top: 1 unmerged, 1 working\x1b\\");
    ollie.sh("ollie discard s");
    both(&["There are no sessions yet"]);
}

#[test]
fn those_that_need_the_user_come_first_and_children_stand_under_their_parent() {
    let ollie = with(&["s", "broken", "edited workspace=own", "busy", "resting"]);
    let terminal = open(&ollie, 200);
    prompt(&ollie, "s", "delegate ask Which colour?");
    lists(&terminal, &["1 waiting"]);
    prompt(&ollie, "broken", "fail no such luck");
    ollie.turn("edited", "run echo new > made");
    prompt(&ollie, "busy", "run sleep 600");
    ollie.turn("resting", "hello");
    let order =
        ["• s delegate", "? └ ", "asks: Which colour?", "! broken", "failed", "edited", "• busy", "resting"];
    lists(&terminal, &order);
    // The selection has stayed with the session that was first when the board opened.
    lists(&terminal, &["▸ resting"]);

    terminal.press("a").shows("has a question").shows("2  blue").shows("an answer?").press("2\r");
    has(&reply(&ollie, "s"), "blue");
    lists(&terminal, &["! broken", "edited", "• busy", "s delegate", "└ "]);
}

#[test]
fn keys_that_follow_the_one_that_opens_a_question_do_not_answer_it() {
    let ollie = with(&["s"]);
    let terminal = open(&ollie, 80);
    terminal.press("a").shows("No question waits");
    prompt(&ollie, "s", "elevate touch ~/outside");
    terminal.shows("1 waiting").press("ay\r").shows("  touch ~/outside\n").shows(ASKING);
    terminal.press("\r").shows("\"\" is not y, n or net");
    terminal.press("\x1b[200~y\r\x1b[201~").shows("must be typed").press(ESC).shows(KEYS);
    has(&ollie.sh("cat $OLLIE/ask/pending"), "touch ~/outside");
    assert!(!ollie.home.join("outside").exists());

    terminal.press("a").shows(ASKING).press("y\r").shows("s has your answer");
    reply(&ollie, "s");
    assert!(ollie.home.join("outside").exists());
}

#[test]
fn a_long_question_is_answered_only_after_its_end_was_shown() {
    let ollie = with(&["s"]);
    let terminal = open(&ollie, 80);
    prompt(&ollie, "s", &format!("elevate true {}; touch ~/last", "padding ".repeat(300)));
    terminal.shows("1 waiting").press("a").shows("once you have scrolled to the end");
    assert!(!terminal.screen().contains("~/last"));
    terminal.press("y\r").press(END).shows("~/last").shows(ASKING).press("n too long\r");
    has(&reply(&ollie, "s"), "too long");
    assert!(!ollie.home.join("last").exists());
}

#[test]
fn an_answer_to_a_question_that_has_gone_reaches_nothing_else() {
    let ollie = with(&["s", "t"]);
    let terminal = open(&ollie, 80);
    prompt(&ollie, "s", "elevate echo first");
    terminal.shows("1 waiting").press("a").shows(ASKING);
    prompt(&ollie, "t", "elevate echo second");
    ollie.until("grep second $OLLIE/ask/pending");
    ollie.sh("echo deny $(grep first $OLLIE/ask/pending | cut -f1) > $OLLIE/ask/ctl");
    terminal.shows("no longer waits").press("yes\r").shows("nothing was answered");
    has(&ollie.sh("cat $OLLIE/ask/pending"), "echo second");
}

#[test]
fn a_question_on_the_board_does_not_expire() {
    let ollie = obedient(Ollie::new().env("OLLIE_ELEVATE_WAIT", "1"));
    ollie.session("name=s");
    let terminal = open(&ollie, 80);
    prompt(&ollie, "s", "elevate echo outside");
    terminal.shows("1 waiting");
    has(&ollie.sh("ollie run 'elevate true' </dev/null"), "nobody answered in 1 s");
    terminal.press("a").shows(ASKING).press("y\r");
    has(&reply(&ollie, "s"), "told: outside");
}

#[test]
fn a_change_is_read_quoted_into_a_prompt_and_merged() {
    let ollie = with(&["s workspace=own"]);
    let terminal = open(&ollie, 80);
    terminal.press("d").shows("s has no change to show");
    ollie.turn("s", "run echo new > file");
    terminal.shows("1 unmerged").press("d").shows("-old").shows("+new");
    terminal.press("G\r").shows("Prompt for s").press("why?\r").shows("s has your prompt");
    assert_eq!(reply(&ollie, "s").trim_end(), "told: file:1\n> new\nwhy?");

    lists(&terminal, &["done +1 -1 unmerged"]);
    terminal.press("m").shows("Merge s into ~/project?").press("\r").shows("Nothing was merged");
    assert_eq!(ollie.sh("cat file"), "old\n");
    terminal.press("my").shows("merged into");
    assert_eq!(ollie.sh("cat file"), "new\n");
    lists(&terminal, &["done merged"]);
}

#[test]
fn a_row_says_why_its_turn_failed_until_the_next_one_ends() {
    let ollie = with(&["s"]);
    prompt(&ollie, "s", "fail out of cheese");
    ollie.fails("cat $OLLIE/session/s/reply");
    ollie.sh("olliesrv stop; olliesrv");
    let terminal = open(&ollie, 130);
    lists(&terminal, &["! s", "failed: ", "out of cheese"]);
    ollie.turn("s", "again");
    lists(&terminal, &["▸ s", "done"]);
    assert!(!terminal.screen().contains("failed"), "{}", terminal.screen());
}

#[test]
fn a_merge_that_cannot_be_done_says_why_and_alters_nothing() {
    let ollie = with(&["plain", "s workspace=own"]);
    ollie.turn("s", "run echo theirs > file");
    ollie.sh("echo mine > file");
    let terminal = open(&ollie, 80);
    lists(&terminal, &["▸ s", "unmerged"]);
    terminal.press("my").shows("s is not merged: cannot merge").shows("file");
    lists(&terminal, &["enter /update in its chat, and the model settles them"]);
    has(&ollie.fails("ollie merge s"), "enter /update in its chat (ollie attach s), and");
    has(&ollie.fails("ollie merge plain"), "nothing to merge: its changes are already in ~/project");
    assert_eq!(ollie.sh("cat file"), "mine\n");
    terminal.press(DOWN).press("m").shows("plain has no workspace");
}

#[test]
fn a_prompt_and_a_stop_go_to_the_selected_session_only() {
    let ollie = with(&["s", "t"]);
    prompt(&ollie, "s", "run sleep 600");
    ollie.until("grep calling $OLLIE/session/s/state");
    let terminal = open(&ollie, 80);
    terminal.press(DOWN).press("p").shows("Prompt for t").press("run sleep").shows("> run sleep");
    terminal.press(ESC).shows(KEYS).press("p").shows("> run sleep").press(" 500\r");
    lists(&terminal, &["2 working", "▸ • t", "shell sleep 500"]);
    terminal.press("s");
    lists(&terminal, &["1 working", "• s", "shell sleep 600", "▸ t", "stopped"]);

    terminal.press("p/kill\r").shows("work only in the chat").press("p").shows("> /kill");
    terminal.press(ESC).shows(KEYS);
    ollie.sh("rmdir $OLLIE/session/t");
    terminal.shows("1 session ").press("s").shows("No session is selected");
    has(&ollie.sh("cat $OLLIE/session/s/state"), "calling");
}

#[test]
fn a_stop_ends_the_turn_first_and_then_the_jobs_after_a_yes() {
    let ollie = with(&["s"]);
    ollie.turn("s", "serve sleep 600");
    prompt(&ollie, "s", "run sleep 500");
    let terminal = open(&ollie, 80);
    terminal.shows("shell sleep 500").press("s").shows("Its jobs go on");
    lists(&terminal, &["stopped", "1 job"]);
    terminal.press("s").shows("Stop 1 job of s?").press("s").shows("Nothing was stopped");
    assert_eq!(ollie.sh("cat $OLLIE/session/s/proc/1/status"), "running\n");
    terminal.press("sy").shows("stopped proc/1 (sleep 600)");
    has(&ollie.sh("cat $OLLIE/session/s/proc/1/wait"), "exit");
}

#[test]
fn sessions_that_end_with_unmerged_work_are_named_and_can_be_brought_back() {
    let ollie = with(&["s workspace=own"]);
    ollie.sh("ollie run -w hello </dev/null");
    let said = ollie.sh("ollie run -w 'run echo new > made' </dev/null 2>&1 >/dev/null");
    let name = said.trim_end().rsplit(' ').next().unwrap();
    assert!(name.starts_with(char::is_alphabetic), "{said}");
    ollie.turn("s", "run echo new > other");
    let terminal = open(&ollie, 80);
    terminal.shows(&format!("{name} has ended with unmerged work")).shows("1 unmerged");
    ollie.sh("echo kill > $OLLIE/session/s/ctl");
    terminal.shows("2 have ended with unmerged work").press("r").shows("2 sessions · 2 unmerged");
    assert!(!terminal.screen().contains("ended with"));
}

#[test]
fn ls_shows_a_session_with_a_question_as_waiting() {
    let ollie = with(&["s", "t"]);
    let board = open(&ollie, 80);
    prompt(&ollie, "t", "run sleep 600");
    prompt(&ollie, "s", "ask Which?");
    board.shows("1 waiting").shows("shell sleep 600");
    let terminal = Terminal::start(&ollie, "ollie ls; read");
    lists(&terminal, &[" s waiting"]);
    lists(&terminal, &[" t calling: shell"]);
}

#[test]
fn a_new_task_gets_a_workspace_and_outlives_the_board() {
    let ollie = with(&[]);
    let mut terminal = open(&ollie, 80);
    terminal.press("n").shows("New task in a workspace of ~/project").press("run echo new > made\r");
    lists(&terminal, &["done +1 -0 unmerged", "has started"]);
    terminal.press("nask Which?\rq");
    terminal.finish();
    ollie.until("grep Which $OLLIE/ask/pending");
    assert_eq!(ollie.sh("ls; grep -lx workspace=own $OLLIE/session/*/cfg | wc -l"), "file\n2\n");
}

#[test]
fn a_task_that_cannot_start_keeps_its_prompt_and_leaves_no_session() {
    let ollie = with(&[]);
    let terminal = open(&ollie, 80);
    terminal.press("n/nonesuch now\r").shows("the task was not started").press("n").shows("> /nonesuch now");
    assert_eq!(ollie.sh("ollie ls --all"), "");
}

#[test]
fn the_chat_opens_and_gives_the_board_back() {
    let ollie = with(&["s"]);
    let mut terminal = Terminal::start(&ollie, "echo before; ollie top; echo after");
    for word in ["one", "two"] {
        terminal.shows(KEYS).press("\r");
        eventually("the chat", || !terminal.emulator().screen().alternate_screen());
        terminal.shows("/help lists").press(word).press("\r").shows(&format!("told: {word}"));
        ollie.sh(&format!("cat $OLLIE/session/s/reply; echo name={word} cwd=$PWD > $OLLIE/session/new"));
        terminal.press(CTRL_D).shows(KEYS);
        lists(&terminal, &[&format!("{word} project idle")]);
    }
    terminal.press(CTRL_C).shows("after").shows("before");
    terminal.finish();
    assert!(terminal.echoes() && !terminal.emulator().screen().hide_cursor());
}

#[test]
fn a_long_list_scrolls_and_outlasts_a_restart_of_its_server() {
    let ollie = with(&[]);
    ollie.sh("for n in $(seq -w 40); do echo name=n$n cwd=$PWD > $OLLIE/session/new; done");
    let terminal = open(&ollie, 80);
    lists(&terminal, &["40 sessions", "▸ n40", "1-10 of 40"]);
    terminal.press(END).shows("31-40 of 40").press(UP);
    lists(&terminal, &["▸ n02", "n01", "31-40 of 40"]);
    ollie.kill9("sessionfs");
    ollie.until("echo Renamed > $OLLIE/session/n02/title");
    lists(&terminal, &["40 sessions", "▸ n02 Renamed"]);
}

#[test]
fn tab_starts_a_task_in_the_project_of_another_session() {
    let ollie = with(&[]);
    ollie.sh("mkdir ~/other; echo secret word > ~/other/notes");
    ollie.session("name=s cwd=$HOME/other");
    let terminal = open(&ollie, 80);
    terminal.press("n").shows("of ~/project").press("\t").shows("of ~/other").press("read @notes\r");
    lists(&terminal, &["read @notes other done"]);
    has(&ollie.model.requests()[0].body.to_string(), "secret word");
}

#[test]
fn the_board_is_drawn_afresh_after_a_suspension_and_a_change_of_size() {
    let ollie = with(&["s"]);
    let script = "tty > ~/tty; set -m; ollie top; echo suspended; read; fg";
    let mut terminal = Terminal::sized(&ollie, script, 200, 24);
    terminal.shows("DOING").press("\x1a").shows("suspended");
    assert!(terminal.echoes());
    terminal.press("\r").shows("DOING");
    ollie.sh("stty -F $(cat ~/tty) cols 80");
    eventually("two rows", || !terminal.screen().contains("DOING"));
    lists(&terminal, &["▸ s project idle", "q quit"]);
    terminal.press("q");
    terminal.finish();
}

#[test]
fn without_a_terminal_it_names_what_a_script_can_read() {
    has(&Ollie::new().fails("ollie top"), "index.live");
}

//! The chat in tmux, which has a scrollback and folds its lines anew at a resize.

use crate::harness::{Ollie, eventually, quote};
use crate::model::{Gate, hold, say};
use crate::session::{has, start};

struct Tmux<'a>(&'a Ollie);

impl<'a> Tmux<'a> {
    fn open(ollie: &'a Ollie, columns: u16, script: &str) -> Self {
        let tmux = Self(ollie);
        tmux.run(&format!(
            "-u -f /dev/null new -d -x {columns} -y 24 {}",
            quote(&format!("{script}; exec cat"))
        ));
        tmux.shows("/help lists");
        tmux
    }

    fn run(&self, command: &str) -> String {
        self.0.sh(&format!("SHELL=/bin/bash tmux -S ~/tmux {command}"))
    }

    /// With the scrollback.
    fn text(&self) -> String {
        self.run("capture-pane -p -S -")
    }

    #[track_caller]
    fn shows(&self, text: &str) {
        eventually(&format!("tmux to show {text:?}"), || self.text().contains(text));
    }
}

impl Drop for Tmux<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("=== tmux\n{}", self.0.spawn("tmux -S ~/tmux capture-pane -p -S -").wait().stdout);
        }
        self.0.spawn("tmux -S ~/tmux kill-server").wait();
    }
}

#[test]
fn a_resize_and_a_restart_lose_and_repeat_nothing() {
    let ollie = start();
    let gate = Gate::new();
    let lines: String = (1..=40).map(|number| format!("line {number}.\n")).collect();
    let answer =
        say(lines + "宽字符 are folded where a word ends, and this line is not over").then(hold(&gate));
    ollie.model.script([answer.then(say(" yet.")), say("back")]);
    let tmux = Tmux::open(&ollie, 80, "ollie attach s");
    tmux.run("send-keys go Enter 'a draft of 宽字符 that is wider than forty columns'");
    tmux.shows("not over");
    tmux.shows("forty columns");
    tmux.run("resize-window -x 40");
    tmux.shows("ends,\nand this line is not over\n");
    gate.release();
    tmux.shows("not over yet.");
    tmux.run("resize-window -x 80");
    tmux.shows("> a draft of 宽字符 that is wider than forty columns\n");
    ollie.sh("cat $S/reply");
    ollie.kill9("sessionfs");
    ollie.sh("echo again | ollie-9p write session/s/prompt");
    tmux.shows("> again\n\nback");
    let text = tmux.text();
    for once in ["line 1.", "line 20.", "line 40.", "are folded", "a draft", "sandbox default"] {
        assert_eq!(text.matches(once).count(), 1, "{once}");
    }
}

#[test]
fn a_long_paste_is_one_prompt_at_40_columns_and_no_color_has_no_style() {
    let ollie = start().env("NO_COLOR", "1");
    ollie.model.script([say(
        "| a | b |\n|-|-|\n| 宽字符 宽字符 宽字符 | some words that are too wide |\n\n**read**",
    )]);
    let tmux = Tmux::open(&ollie, 40, "ollie attach s");
    ollie.sh("seq 5000 > ~/paste");
    tmux.run("load-buffer ~/paste ';' paste-buffer -p");
    tmux.shows("The draft has 5001 lines");
    tmux.run("send-keys Enter");
    tmux.shows("┘\n\nread");
    assert_eq!(ollie.model.requests()[0].last_text().lines().count(), 5000);
    assert!(!tmux.run("capture-pane -p -e -S -").contains('\x1b'));
    has(&tmux.text(), "4940 more lines");
}

#[test]
fn the_terminal_is_restored_however_the_chat_ends() {
    for end in [
        "kill -TERM $(cat ~/pid)",
        "kill -HUP $(cat ~/pid)",
        "kill -QUIT $(cat ~/pid)",
        "rmdir $S",
        "olliesrv stop",
    ] {
        let ollie = start();
        let script = "was=$(stty -g); sh -c 'echo $$ > ~/pid; exec ollie attach s'; test $was = $(stty -g) && echo restored";
        let tmux = Tmux::open(&ollie, 80, script);
        ollie.sh(end);
        tmux.shows("restored");
        assert_eq!(tmux.run("display -p '#{cursor_flag}'"), "1\n");
    }
}

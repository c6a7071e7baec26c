//! From a key to the screen.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Child;
use std::thread::sleep;
use std::time::Duration;

use nix::pty::{Winsize, openpty};
use serde_json::json;

use crate::figure::{Figure, race, time};
use crate::model::{live, say};
use crate::rig::Rig;

/// Between tokens, and between keys.
const PACE: Duration = Duration::from_millis(10);

struct Terminal(File, Child);

impl Terminal {
    fn open(rig: &Rig, script: &str, sign: &str) -> Self {
        let pty = openpty(&Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 }, None).unwrap();
        let end = || pty.slave.try_clone().unwrap();
        let mut command = rig.command("setsid");
        command.args(["--ctty", "sh", "-c", script]).env("TERM", "xterm");
        let mut terminal = Self(
            pty.master.try_clone().unwrap().into(),
            command.stdin(end()).stdout(end()).stderr(end()).spawn().unwrap(),
        );
        terminal.wait_for(sign);
        terminal
    }

    fn wait_for(&mut self, text: &str) {
        let mut shown = Vec::new();
        while !String::from_utf8_lossy(&shown).contains(text) {
            let mut piece = [0; 4096];
            let count = self.0.read(&mut piece).unwrap();
            shown.extend(&piece[..count]);
        }
    }

    /// Each key differs from the last few, so that an earlier drawing is not taken for it.
    fn press(&mut self, number: usize) -> Duration {
        let key = &"QWXYZ"[number % 5..][..1];
        self.0.write_all(b"\x7f").unwrap();
        sleep(PACE.mul_f64(0.5 + fastrand::f64()));
        time(|| {
            self.0.write_all(key.as_bytes()).unwrap();
            self.wait_for(key);
        })
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.1.kill().and_then(|()| self.1.wait()).ok();
    }
}

pub fn keystroke() -> Vec<Figure> {
    let rig = Rig::start();
    rig.model.script([say("begun").then(live(|| {
        sleep(PACE);
        let token = if fastrand::u8(..40) == 0 { ".\n" } else { " word" };
        Some(format!("data: {}\n\n", json!({"choices": [{"index": 0, "delta": {"content": token}}]})).into())
    }))]);
    let mut chat = Terminal::open(&rig, "exec ollie 'go on'", "begun");
    let mut cat = Terminal::open(&rig, "stty raw -echo; echo ready; exec cat", "ready");
    let [mut ours, mut theirs] = [0.., 0..];
    // One key each in turn, so that the chat's output is never left unread for long.
    let times = race(200, 1, || chat.press(ours.next().unwrap()), || cat.press(theirs.next().unwrap()));
    vec![Figure::of_times(
        "a key to the screen while an answer streams",
        "`cat` in such a terminal",
        times,
        Some(3.0),
    )]
}

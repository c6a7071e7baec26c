//! Commands that have a terminal, as the model and the person use them, and how commands are killed.

use serde_json::{Value, json};

use super::terminal::Terminal;
use crate::harness::{Ollie, eventually};
use crate::model::{call, say};
use crate::session::{has, result_of, shell, start, with_agent, with_session};

const GIVE_BACK: &str = "\x1d";

/// A job of session `s`, as the model sees it.
pub struct Job<'a> {
    ollie: &'a Ollie,
    number: u32,
    /// All that the model has been told since it last typed.
    told: String,
}

impl<'a> Job<'a> {
    pub fn start(ollie: &'a Ollie, command: &str) -> Self {
        let told = told(ollie, "shell", json!({"command": command, "tty": true}));
        let number = ollie.sh("ls $S/proc | sort -n | tail -1").trim().parse().unwrap();
        Self { ollie, number, told }
    }

    pub fn press(&mut self, text: &str) -> &mut Self {
        self.told = told(self.ollie, "shell_input", json!({"proc": self.number, "text": text}));
        self
    }

    /// Waits as a model would, since a program on a busy machine may be quiet before it is done.
    #[track_caller]
    pub fn shows(&mut self, text: &str) -> &mut Self {
        while !self.told.contains(text) {
            let is_stuck = self.told.contains("no new output") || self.told.contains("ended with");
            assert!(!is_stuck, "{text:?} is not in:\n{}", self.told);
            self.told += &told(self.ollie, "shell_input", json!({"proc": self.number, "seconds": 20}));
        }
        assert!(!self.told.contains(|c: char| c.is_control() && c != '\n'), "{:?}", self.told);
        self
    }
}

/// Returns the result of one call, once any turn that a job's end has started is over.
fn told(ollie: &Ollie, tool: &str, arguments: Value) -> String {
    result_of(ollie, call(tool, arguments));
    let events = crate::session::json_lines(&ollie.sh("cat $S/context"));
    let result = events.iter().rfind(|message| message["role"] == "tool").unwrap();
    result["content"].as_str().unwrap().to_owned()
}

fn in_each_mode(check: impl Fn(Ollie)) {
    for namespaces in ["1", "0"] {
        eprintln!("OLLIE_NAMESPACES={namespaces}");
        check(with_session(Ollie::new().env("OLLIE_NAMESPACES", namespaces), ""));
    }
}

#[test]
fn a_terminal_has_a_name_a_size_and_control_keys_in_each_mode() {
    in_each_mode(|ollie| {
        let command =
            "echo a > $(tty); echo b > /dev/stderr; echo c > /dev/tty; stty size; PS1='> ' bash --norc";
        let mut job = Job::start(&ollie, command);
        job.shows("a\nb\nc\n40 160\n>\n");
        job.press("sh -c 'echo be$0; exec sleep 60' gan\n").shows("began").press("<Ctrl-C>").shows("^C\n>\n");
        job.press("echo $?\n").shows("> echo $?\n130\n");
        assert!(!job.told.contains("began"), "{}", job.told);
        job.press("<Ctrl-D>").shows("[proc 1 ended with exit 0]");
        has(&ollie.sh("cat $S/proc/1/out"), "40 160\n> sh -c");
    });
}

#[test]
fn rules_and_hooks_for_shell_see_what_is_typed_however_it_is_typed() {
    let guard = json!([{"matcher": "Bash", "hooks": ["jq -r .tool_input.command | grep '^rm ' >&2 && exit 2; true"]}]);
    for (hooks, grants, refusal) in [
        (json!({"PreToolUse": guard}), json!([]), "blocked by the preTool hook: rm keep"),
        (json!({}), json!(["deny shell(rm *)"]), "it breaks the rule"),
    ] {
        let ollie = with_agent(json!({"hooks": hooks, "grants": grants})).file("project/keep", "");
        let mut job = Job::start(&ollie, "PS1='> ' bash --norc");
        has(&job.press("rm keep\n").told, refusal);
        has(&job.press("r").press("x<Backspace>").press("m keep<Enter>").told, refusal);
        let write = "printf 'm keep\\n' > $OLLIE/session/s/proc/1/in";
        has(&result_of(&ollie, shell(write)), "Permission denied");
        has(
            &result_of(&ollie, shell("$OLLIE/t/shell_input 1 'm keep<Enter>'")),
            "call shell_input as a function",
        );
        job.press("<Ctrl-U>echo $(ls) stays\n").shows("keep stays");
    }
}

#[test]
fn python_pdb_and_gdb_can_be_driven() {
    let ollie = start();
    let mut python = Job::start(&ollie, "python3 -i");
    python
        .shows(">>>")
        .press("for n in range(100): print(n * n)\n\n")
        .shows("\n0\n1\n4\n")
        .shows("9801\n>>>");
    python.press("<Ctrl-D>").shows("exit 0");

    ollie.sh("printf 'x = 6\\nx *= 7\\nprint(x)\\n' > a.py");
    let mut pdb = Job::start(&ollie, "python3 -m pdb a.py");
    pdb.shows("(Pdb)").press("until 3\n").shows("-> print(x)").press("p x\n").shows("42\n(Pdb)");

    let mut gdb = Job::start(&ollie, "gdb -q -nx /bin/true");
    gdb.shows("(gdb)").press("help data\n").shows("x -- Examine memory");
    gdb.press("run\n").shows("exited normally").press("quit\n").shows("exit 0");
}

#[test]
fn psql_and_git_page_nothing() {
    let ollie = start();
    let postgres = "PATH=$PATH:$(echo /usr/lib/postgresql/*/bin | cut -d' ' -f1); export PGDATA=$TMPDIR/db
        initdb -N >/dev/null && pg_ctl -s -l $TMPDIR/log -o \"-k $TMPDIR -h ''\" start && psql -h $TMPDIR postgres";
    let mut psql = Job::start(&ollie, postgres);
    psql.shows("postgres=#").press("select generate_series(1, 200);\n").shows("(200 rows)\n\npostgres=#");

    ollie.sh("git init -q; git config core.pager less; seq 100 > a; git add a; sed -i 's/^[29]0$/x/' a");
    let mut git = Job::start(&ollie, "git add -p; git diff --cached; git diff -U99");
    git.shows("(1/2) Stage this hunk")
        .press("y\n")
        .shows("(2/2) Stage")
        .press("n\n")
        .shows(" 100\n")
        .shows("exit 0");
    assert_eq!(ollie.sh("git show :a | grep -n x"), "20:x\n");
}

#[test]
fn a_progress_bar_a_full_screen_and_a_flood_read_as_text() {
    let ollie = start();
    let bar = r"for n in 10 50 100; do printf '\r\e[32m%3d%% 完了\e[m' $n; done; echo";
    Job::start(&ollie, bar).shows("100% 完了\n").shows("exit 0");
    assert_eq!(ollie.sh("cat $S/proc/1/out"), "100% 完了\n");
    Job::start(&ollie, "seq 500 | less")
        .shows("38\n39\n:")
        .press("G")
        .shows("500\n(END)")
        .press("q")
        .shows("exit 0");
    Job::start(&ollie, "seq 20000").shows("bytes left out]").shows("\n20000\n[more of the output is in");
    ollie.sh("seq 20000 | cmp - $S/proc/3/out");
}

#[test]
fn what_typing_changes_is_undone_with_its_turn() {
    let ollie = start();
    let mut job = Job::start(&ollie, "read -p 'Write? [y/n] ' answer; echo $answer > made");
    job.shows("Write? [y/n]").press("y\n").shows("exit 0");
    assert_eq!(ollie.sh("cat made; echo undo > $S/ctl; ls"), "y\n");
    has(&job.press("more\n").told, "nothing was typed");
}

#[test]
fn any_job_can_be_waited_for_and_the_files_do_as_the_function_does() {
    let ollie = start();
    let command = "echo one; until test -e go; do sleep 0.01; done; echo two; sleep 60";
    result_of(&ollie, call("shell", json!({"command": command, "detach": true})));
    let input = |arguments| told(&ollie, "shell_input", arguments);
    assert_eq!(input(json!({"proc": 1})), "one\n[proc 1 is running]\n");
    assert_eq!(input(json!({"proc": 1, "seconds": 0})), "[no new output; proc 1 is running]\n");
    has(&input(json!({"proc": 1, "text": "y"})), "no terminal");
    has(&input(json!({"proc": 7})), "there is no proc 7");
    has(&result_of(&ollie, shell("touch go; $OLLIE/t/shell_input 1")), "two\n[proc 1 is running]\n");

    let mut job = Job::start(&ollie, "printf '> '; cat -n");
    ollie.sh("echo first > $S/proc/2/in");
    ollie.until("grep -q '1  *first' $S/proc/2/screen");
    has(&ollie.sh("OLLIE_SESSION_ID=s ~/mnt/ollie/t/shell_input 2 'second<Enter>'"), "second\n");
    has(&job.press(&"x".repeat(5000)).told, "at most 4095 bytes");
    has(&result_of(&ollie, shell("cat $OLLIE/session/s/proc/2/tty")), "Permission denied");
    ollie.sh("echo sandbox=readonly > $S/cfg");
    has(&job.press("third\n").told, "rights that you lack now");
}

#[test]
fn the_person_takes_over_and_a_password_is_recorded_nowhere() {
    let ollie = start();
    let command = r"read -sp Password: word; printf '\e]52;c;aGk=\a\e[21t\n%s letters\n' ${#word}; stty size
        read -p 'Next: ' next; stty size; read -p 'Last: ' last; echo bye $last";
    let mut job = Job::start(&ollie, command);
    job.shows("Password:");
    let terminal = Terminal::open(&ollie, "exec ollie attach s");
    terminal.press("/fg 9\r").shows("there is no job 9");
    terminal.press("/fg 1\r").shows("Ctrl-] gives it back").shows("Password:");
    has(&job.press("mine\n").told, "the user has taken over");
    terminal.press("hunter2xyz\r").shows("10 letters\n59 80\nNext:").press(GIVE_BACK).shows("job 1: running");
    terminal.shows("but the program can");
    job.press("ok\n").shows("40 160\nLast:");
    terminal.press("/fg\r").shows("Ctrl-] gives it back").press("now\r").shows("  bye now\njob 1: exit 0");
    assert!(!terminal.raw().contains("\x1b]52") && !terminal.raw().contains("\x1b[21t"));
    assert!(!terminal.emulator().screen().alternate_screen());
    ollie.sh("! grep -rs hunter2 ~/.local ~/.cache ~/.config ~/mnt/ollie/errors | grep .");
}

/// It ends only on a signal, and its child needs a moment and a new file to clean up after SIGTERM.
const TIDY: &str = r#"sh -c 'trap "sleep 0.1; echo bye; echo > tidied; exit" TERM; echo > ready; while sleep 0.05; do :; done'
    touch went-on"#;

#[test]
fn every_way_of_killing_sends_sigterm_first() {
    in_each_mode(|ollie| {
        let tidied = || assert_eq!(ollie.sh("ls; rm ready tidied"), "ready\ntidied\n");
        for (number, how) in [(1, "detach"), (2, "tty")] {
            result_of(&ollie, call("shell", json!({"command": format!("echo hi; {TIDY}"), how: true})));
            ollie.until("test -e ready");
            has(
                &ollie.sh(&format!("cd $S/proc/{number}; echo kill > ctl; cat out status")),
                "bye\nexit 137\n",
            );
            tidied();
        }
        has(&result_of(&ollie, call("shell", json!({"command": TIDY, "timeout": 2}))), "timed out");
        tidied();
        ollie.model.script([shell(TIDY)]);
        ollie.sh("echo go > $S/prompt");
        ollie.until("test -e ready");
        ollie.sh("echo stop > $S/ctl");
        ollie.until("grep -q idle $S/state");
        tidied();

        let deaf = "trap '' TERM; echo > deaf; sleep 60";
        ollie
            .model
            .script([TIDY, deaf].map(|command| call("shell", json!({"command": command, "detach": true}))));
        ollie.model.script([say("done")]);
        ollie.turn("s", "go");
        ollie.until("test -e ready && rm deaf");
        ollie.sh("rmdir $S");
        tidied();
        eventually("the commands to be gone", || ollie.commands().is_empty());
    });
}

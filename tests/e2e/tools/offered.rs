//! Tools as functions: what the model is offered, and what it can do with them.

use serde_json::json;

use super::{start, told};
use crate::model::{call, calls, say};
use crate::session::{self, has, shell};

#[test]
fn the_default_tools_take_little_of_a_request() {
    let ollie = session::start();
    session::result_of(&ollie, shell("true"));
    let request = &ollie.model.requests()[0];
    assert_eq!(request.tools[..4], ["shell", "file_read", "file_write", "file_edit"]);
    let size = json!(request.body["tools"].as_array().unwrap()[..4]).to_string().len();
    assert!(size < 1800, "{size} bytes");
}

#[test]
fn a_dropped_in_script_works_next_turn_while_a_malformed_one_is_reported() {
    let ollie = start();
    ollie.sh(r#"echo '{"tools": ["broken", "greet", "shell"]}' > $OLLIE/a/all.json"#);
    has(&told(&ollie, "greet", json!({"who": "you"})), "there is no tool");
    ollie.sh(r#"printf '#!/bin/sh\n# description: Greet.\n# param: who string\necho "hi $1"\n' > $T/greet
        sed s/string/strung/ $T/greet > $T/broken; chmod +x $T/greet $T/broken"#);
    assert_eq!(told(&ollie, "greet", json!({"who": "you"})), "hi you\n");
    has(&ollie.sh("cat $S/chat"), "t/broken:3: \"strung\" is not a type");
    has(&ollie.sh("grep t/broken $OLLIE/errors"), "line 3");
}

#[test]
fn read_only_calls_run_side_by_side() {
    let meet = "#!/bin/sh\n# readonly: true\ntouch $TMPDIR/$1\nuntil test -e $TMPDIR/$2; do sleep 0.01; done\necho met $2\n";
    let ollie = start().file(".config/ollie/tools/meet", meet);
    ollie.sh(r#"echo '{"tools": ["meet"]}' > $OLLIE/a/all.json"#);
    let both = calls([("meet", json!({"args": ["a", "b"]})), ("meet", json!({"args": ["b", "a"]}))]);
    assert_eq!(session::result_of(&ollie, both), "met a\n");
    has(&ollie.sh("cat $S/chat"), "met b\n");
    let readers = ollie.sh("cd $T; grep -l '^# readonly: true' file_* memory_* shell execute_code");
    assert_eq!(readers, "file_glob\nfile_grep\nfile_read\nmemory_recall\n");
}

#[test]
fn the_model_fixes_a_failing_test_and_commits() {
    let ollie = start()
        .file(".gitconfig", "[user]\nname = Test\nemail = test@example.com\n")
        .file("project/.gitignore", "__pycache__\n")
        .file("project/stats.py", "def mean(xs):\n    return sum(xs) / (len(xs) - 1)\n")
        .file("project/test_stats.py", "from stats import mean\nassert mean([2, 4]) == 3\nprint('passed')\n");
    ollie.sh("git init -q; git add .; git commit -qm Start");
    ollie.model.script([
        shell("python3 test_stats.py"),
        call("file_grep", json!({"pattern": "def mean"})),
        call("file_read", json!({"path": "stats.py"})),
        call("file_edit", json!({"path": "stats.py", "old": "(len(xs) - 1)", "new": "len(xs)"})),
        shell("python3 test_stats.py"),
        shell("git commit -am 'Fix the mean'"),
        say("fixed"),
    ]);
    assert_eq!(ollie.turn("s", "fix the test"), "fixed");
    let requests = ollie.model.requests();
    let results =
        ["AssertionError", "stats.py:1:def mean", "2\t    return", "replaced", "passed", "1 file changed"];
    for (index, result) in results.iter().enumerate() {
        has(requests[index + 1].last_text(), result);
    }
    assert_eq!(
        ollie.sh("git status -s; git log --format=%s; python3 test_stats.py"),
        "Fix the mean\nStart\npassed\n"
    );
}

//! `stat` and `ls` tell the truth, and start nothing.

use super::{json_lines, result_of, shell, start};

#[test]
fn an_idle_sessions_files_have_the_time_of_its_last_event() {
    let ollie = start();
    result_of(&ollie, shell("true"));
    for event in json_lines(&ollie.sh("cat ~/.local/state/ollie/sessions/*/journal")) {
        let time: jiff::Timestamp = event["time"].as_str().unwrap().parse().unwrap();
        assert!(jiff::Timestamp::now().duration_since(time).as_secs() < 600, "{event}");
    }
    ollie.sh("olliesrv stop; touch -d @1000000000 ~/.local/state/ollie/sessions/*/*; olliesrv");
    assert_eq!(ollie.sh("cd $S; stat -c %Y . chat state cfg events prompt proc | uniq"), "1000000000\n");
}

#[test]
fn looking_asks_neither_execfs_nor_the_provider() {
    let ollie = start();
    result_of(&ollie, shell("echo one > file"));
    let lookups = ollie.model.lookups().len();
    // A stopped execfs would hang whatever asked it.
    ollie.sh(&format!(
        "kill -STOP {0}; trap 'kill -CONT {0}' EXIT; stat $S/*; ls -lR $S",
        ollie.pid("execfs")
    ));
    assert_eq!(ollie.model.lookups().len(), lookups);
    super::has(&ollie.sh("cat $S/diff"), "+one");
}

#[test]
fn each_dotted_name_in_the_manual_is_another_name_of_a_listed_file() {
    let ollie = start();
    ollie.sh("echo > $S/.mark");
    result_of(&ollie, shell("echo one > file"));
    for (dotted, listed) in [
        ("session/.list", "index"),
        ("session/.ended", "index.ended"),
        (".default", "backend"),
        ("session/s/.fault", "session/s/fault"),
        ("session/s/.work", "session/s/work"),
        ("session/s/.rest", "session/s/rest"),
    ] {
        ollie.sh(&format!(
            "cd $OLLIE; cat {dotted} > ~/a; cat {listed} > ~/b; cmp ~/a ~/b; grep -q '^{} ' help",
            listed.replace("/s/", "/ID/")
        ));
    }
    super::has(&ollie.sh("cat $S/work"), "+one");
    ollie.sh("test -e $S/.attend; grep -r one $S; echo > $S/.discard; ! ls $S; test -z \"$(cat $OLLIE/index.ended)\"");
}

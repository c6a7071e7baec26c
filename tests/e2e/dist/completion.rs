//! The installed bash completion.

use crate::harness::{Ollie, quote};

fn installed(ollie: Ollie) -> Ollie {
    ollie.sh("ollie setup ~/.local");
    ollie
}

/// What bash is offered for `word`, which is the part of `line` that it would replace.
fn offers(ollie: &Ollie, line: &str, word: &str) -> Vec<String> {
    let program = line.split(' ').next().unwrap();
    let line = quote(line);
    let word = quote(word);
    let script = format!(
        r#". ~/.local/share/bash-completion/completions/{program}
        compopt() {{ echo "$2"; }} # The real one works only under readline.
        read -r _ _ function _ < <(complete -p {program})
        COMP_LINE={line}; COMP_POINT=${{#COMP_LINE}}
        "$function" {program} {word}
        for reply in "${{COMPREPLY[@]}}"; do echo "$reply"; done"#
    );
    ollie.sh(&script).lines().map(str::to_owned).collect()
}

#[track_caller]
fn check(ollie: &Ollie, line: &str, expected: &[&str]) {
    assert_eq!(offers(ollie, line, line.rsplit([' ', '\'', ':']).next().unwrap()), expected, "{line}");
}

#[test]
fn commands_and_flags_complete_without_starting_the_servers() {
    let ollie = installed(Ollie::new().file(".config/ollie/sandbox/nice", ""));
    check(&ollie, "olliesrv st", &["start", "status", "stop"]);
    check(&ollie, "ollie -m x at", &["attach"]);
    check(&ollie, "ollie -s n", &["net", "nice"]);
    check(&ollie, "ollie attach ", &[]);
    check(&ollie, "ollie-9p mount muxfs ", &["default"]);
    ollie.fails("olliesrv status");
    for program in ["ollie", "olliesrv", "ollie-9p"] {
        let flags = ollie.sh(&format!(r"{program} --help | grep -oP '^  (-., )?\K--[\w-]+' | LC_ALL=C sort"));
        check(&ollie, &format!("{program} -"), &flags.lines().collect::<Vec<_>>());
    }
}

#[test]
fn sessions_paths_and_settings_come_from_the_servers() {
    let ollie = Ollie::new();
    ollie.model.models(["qwen3:8b"]);
    let ollie = installed(ollie.up());
    ollie.session("name=fix");
    check(&ollie, "ollie attach ", &["fix"]);
    check(&ollie, "ollie -b an", &["anthropic"]);
    check(&ollie, "ollie -a sm", &["small"]);
    check(&ollie, "ollie -m qwen3:", &["8b"]);
    check(&ollie, "ollie-9p read sess", &["nospace", "session/"]);
    check(&ollie, "ollie-9p read /session/fix/state", &["/session/fix/state", "/session/fix/statewait"]);
    check(&ollie, "ollie-9p -a sk", &["skillfs"]);
    check(&ollie, "ollie-9p -a backendfs ls sess", &[]);
    let keys = ollie
        .sh("{ echo name=; grep -o '^[^=]*=' $OLLIE/session/fix/cfg; } | grep -v state= | LC_ALL=C sort");
    check(&ollie, "ollie -c ", &keys.lines().collect::<Vec<_>>());
}

#[test]
fn a_name_stays_one_word() {
    let ollie = installed(Ollie::start());
    ollie.sh("echo name=s > $OLLIE/session/new; mv $OLLIE/session/s $OLLIE/session/'a b$(c)'");
    ollie.sh("echo name=s > $OLLIE/session/new; mv $OLLIE/session/s $OLLIE/session/'x y'");
    check(&ollie, "ollie attach a", &[r"a\ b\$\(c\)"]);
    check(&ollie, "ollie attach 'x", &["x y"]);
    assert_eq!(offers(&ollie, r"ollie-9p ls session/x\ y/cf", r"session/x\ y/cf"), [r"session/x\ y/cfg"]);
    assert!(offers(&ollie, "ollie attach \"a", "a").is_empty());
}

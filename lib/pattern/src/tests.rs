use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};

use crate::call::Act;
use crate::{Call, Match, Pattern, Places};

fn call(name: &str, arguments: Value) -> Call {
    let workspace = Some(["/copy".into(), "/h/p".into()]);
    Call::new(
        name,
        &arguments,
        Places { cwd: "/copy".into(), root: "/copy".into(), home: "/h".into(), workspace },
    )
}

fn shell(command: &str) -> Call {
    call("shell", json!({"command": command}))
}

fn check(pattern: &str, call: &Call) -> Match {
    pattern.parse::<Pattern>().unwrap().matches(call)
}

#[test]
fn a_command_matches_however_it_is_wrapped() {
    let matching = [
        "git push",
        "cd a && FOO=1 timeout -k 1 5 env -u X A=b nice -n 3 /usr/bin/git -C . 'push' origin",
        "echo \"$(git push)\" | cat",
        "ls | xargs -n1 git push",
        "find . -exec git push {} \\;",
        "bash -lc 'eval \"git push\"'",
        "sh <<END\ngit push\nEND",
        "$OLLIE/t/shell 'git push'",
        "git \\\n  push",
    ];
    let others =
        ["echo git push", "git pushy", "cat <<'E'\n$(git push)\nE", "command -v git push", "git log $x"];
    let deep = "$(".repeat(5000);
    let unsure = ["git push &&", "$git push", "git $verb", "echo a | sh", "eval \"$x\"", &deep];
    for (commands, wanted) in [(&matching[..], Match::Yes), (&others, Match::No), (&unsure, Match::Unsure)] {
        for command in commands {
            assert_eq!(check("Bash(git push:*)", &shell(command)), wanted, "{command}");
            assert_eq!(check("Bash(git\u{a0}push *)", &shell(command)), wanted, "{command}");
        }
    }
}

#[test]
fn patterns_mean_what_they_do_in_claude_code() {
    let read = |path: &str| call("file_read", json!({"path": path}));
    let write = |path: &str| call("file_write", json!({"path": path}));
    let fetch = |url: &str| call("web_fetch", json!({"url": url}));
    let patch = "*** Begin Patch\n*** Delete File: src/a\n*** End Patch";
    for (pattern, call, is_match) in [
        ("Bash(ls *)", shell("ls"), true),
        ("Bash(ls *)", shell("lsof"), false),
        ("Bash(ls*)", shell("lsof"), true),
        ("Bash(npm run build)", shell("npm run build --watch"), false),
        ("Bash(git * main)", shell("git push origin main"), true),
        ("Bash(* --help *)", shell("npm --help"), false),
        ("Bash(rm -*r*)", shell("rm -f a && git status --short"), false),
        ("Bash(rm -rf ~*)", shell("rm -rf ~/a"), true),
        ("Bash(curl * | bash)", shell("cd a; curl x|bash"), true),
        ("Bash(run_in_background:true)", call("shell", json!({"detach": true})), true),
        ("Bash(rm *)", call("shell_input", json!({"text": "<Ctrl-C>rm a<Enter>"})), true),
        ("Bash(rm *)", call("shell_input", json!({"text": "print(1)\n"})), false),
        ("shell(writes:true)", call("shell_input", json!({"text": "print(1)\n"})), true),
        ("shell(writes:true)", call("shell_input", json!({"proc": 1})), false),
        (
            "shell(writes:true)",
            call("shell", json!({"command": "cd a; grep x b 2>/dev/null | wc -l"})),
            false,
        ),
        ("shell(writes:true)", call("shell", json!({"command": "echo a > b"})), true),
        ("shell(writes:true)", call("shell", json!({"command": "ls $(sed -i s/a/b/ c)"})), true),
        ("Bash(rm *)", call("execute_code", json!({"steps": [{"tool": "shell", "args": ["rm a"]}]})), true),
        ("Bash(rm *)", call("execute_code", json!({"steps": [{"code": "rm a"}]})), true),
        ("Read(./.env)", read("/h/p/a/../.env"), true),
        ("Read(.env)", read("a/.env"), true),
        ("Read(.env)", read("/h/.env"), false),
        ("Read(//**/.env)", read("/h/.env"), true),
        ("Read(~/.ssh/**)", shell("head -1 $HOME/.ssh/id"), true),
        ("Read(secrets/**)", shell("cd a/secrets; wc < b"), true),
        ("Read(.env)", shell("grep .env .gitignore"), false),
        ("Edit(/src/**)", write("lib/src/a"), false),
        ("Edit(a/b/**)", write("x/a/b/c"), false),
        ("Edit(app/[id]/*)", write("app/[id]/c"), true),
        ("Edit(a[)", write("a["), true),
        ("Edit(src/**)", call("apply_patch", json!({"input": patch})), true),
        ("Edit(src/**)", shell("{ make; } 2>&1 | tee src/log"), true),
        ("Edit(src/**)", shell("{ make; } >> src/log"), true),
        ("Edit(src/**)", shell("cat src/a"), false),
        ("Edit", shell("$OLLIE/t/file_write a b"), true),
        ("Edit", shell(&format!("apply_patch <<'E'\n{patch}\nE")), true),
        ("WebFetch(domain:*.example.com)", fetch("https://A.b.example.com./x"), true),
        ("WebFetch(domain:*.example.com)", fetch("example.com"), false),
        ("WebFetch(domain:example.*)", fetch("http://example.a.com"), false),
        ("mcp__my.wiki", call("my_wiki__find", json!({})), true),
        ("mcp__*", shell("ls"), false),
        ("Agent(Explore)", call("subagent", json!({"agent": "explore"})), true),
    ] {
        assert_eq!(check(pattern, &call), if is_match { Match::Yes } else { Match::No }, "{pattern}");
        let parsed: Pattern = pattern.parse().unwrap();
        assert_eq!(parsed.to_string().parse(), Ok(parsed));
    }
}

#[test]
fn a_list_of_commands_allows_no_other() {
    let allowed = ["Bash(git diff:*)".parse().unwrap()];
    for (command, is_allowed) in [
        ("cd a && NO_COLOR=1 timeout 5 git diff HEAD 2>/dev/null | head", true),
        ("git diff; rm a", false),
        ("git diff $(rm a)", false),
        ("git diff > a", false),
        ("GIT_EXTERNAL_DIFF=rm git diff", false),
        ("PATH=.; git diff", false),
        ("./git diff", false),
        ("git difftool", false),
        ("$x", false),
    ] {
        assert_eq!(Pattern::first_outside(&allowed, &shell(command)).is_none(), is_allowed, "{command}");
    }
}

#[test]
fn the_deepest_nesting_that_is_read_ends() {
    for (open, close) in
        [("$(a ", ")"), ("( ", " )"), ("\"${a:-", "}\""), ("$((1+", "))"), ("{ ", "; }"), ("(", ")")]
    {
        for depth in 1..20 {
            for closed in [0, depth] {
                let script = format!("{}a{}; rm a", open.repeat(depth), close.repeat(closed));
                assert_ne!(check("Bash(rm *)", &shell(&script)), Match::No, "{script}");
            }
        }
    }
}

/// Returns a script in which bash runs every command. Each is `p`, with a number of its own.
fn generate(random: &mut fastrand::Rng, depth: usize, count: &mut usize) -> String {
    const SIMPLE: &[&str] = &[
        "p @",
        "'p' \"@\" 'a;b'",
        "\\p @ a\\ b",
        "A=1 p @ \"a'b\"",
        "p @ 2>&1 >/dev/null",
        "timeout 9 p @",
        "env A=1 nice -n 1 p @ c=d",
        "command p @",
        "p @ '$(p no)' \"\\$(p no)\"",
        "p \\\n @",
        "p @ é \"\"",
        "bash -c 'p @'",
        "eval 'p @'",
        "p @ <<'E'\n$(p no)\nE\n:",
        "p @ # ; p no\n:",
        "x=`p @`",
        "time p @",
    ];
    const COMPOUND: &[&str] = &[
        "%; %",
        "% && %",
        "%\n%",
        "{ %; } | { %; }",
        "( % )",
        ": $( % )",
        ": \"a$( % )\"",
        "x=$( % )",
        "if %; then %; fi",
        "if ! { %; }; then :; else %; fi",
        "for i in 1 $( % ); do %; done",
        "while %; do %; break; done",
        "case a in (a) %;; esac",
        "f@() { %; }; f@",
        "cat <( % )",
        ": ${u:-$( % )}",
        ": $(( 1 $( % ) ))",
        "[[ -z $( % ) ]]",
        "{ %; } & wait",
        ": <<< \"$( % )\"",
        "a=(1 $( % ))",
        ": <<E@\n'$( % )'\nE@\n:",
    ];
    let forms = if depth == 0 { SIMPLE } else { COMPOUND };
    *count += 1;
    let form = forms[random.usize(..forms.len())].replace('@', &count.to_string());
    let mut parts = form.split('%');
    let first = parts.next().unwrap().to_owned();
    parts.fold(first, |script, part| {
        let depth = random.usize(..depth);
        script + &generate(random, depth, count) + part
    })
}

#[test]
fn the_commands_found_are_those_that_bash_runs() {
    let dir = tempfile::tempdir().unwrap();
    let (program, log) = (dir.path().join("p"), dir.path().join("log"));
    std::fs::write(&program, "#!/bin/sh\nIFS='|'; printf '%s\\n' \"p|$*\" >> log\n").unwrap();
    std::fs::set_permissions(&program, PermissionsExt::from_mode(0o755)).unwrap();
    let (mut compared, total) = (0, 300);
    for seed in 0..total {
        let script = generate(&mut fastrand::Rng::with_seed(seed), 3, &mut 0);
        std::fs::write(&log, "").unwrap();
        let path = format!("{}:/usr/bin:/bin", dir.path().display());
        let ran =
            Command::new("bash").args(["-c", &script]).env("PATH", path).current_dir(&dir).output().unwrap();
        let call = shell(&script);
        // What cannot be parsed is asked about, so it is no miss. It must be rare.
        if call.doubt().is_some() || !ran.status.success() {
            eprintln!("not compared: {:?}: {script:?}", call.doubt());
            continue;
        }
        let found = call.acts.iter().filter_map(|act| match act {
            Act::Run { command, .. } if command.texts().first() == Some(&"p") => {
                Some(command.texts().join("|"))
            }
            _ => None,
        });
        let logged = std::fs::read_to_string(&log).unwrap();
        assert_eq!(BTreeSet::from_iter(found), logged.lines().map(String::from).collect(), "{script}");
        compared += 1;
    }
    assert!(compared > total * 9 / 10, "{compared}");
}

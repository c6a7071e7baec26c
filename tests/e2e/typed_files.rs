//! Files as people really type them: with comments, trailing commas, other spellings and other shapes.

use crate::batch::{BATCH, obey, results};
use crate::harness::Ollie;
use crate::session::{has, start, with_session};
use crate::view::run;

#[test]
fn an_agents_json_may_have_comments_and_trailing_commas_and_its_name_any_spelling() {
    let agent = "// Mine.\r\n{\r\n  /* \"maxSteps\": 1, */\r\n  \"max-steps\": 7, // enough\r\n  \"stop\": [\"//\",],\r\n}";
    let ollie =
        with_session(Ollie::new().file(".config/ollie/agents/code-review.json", agent), "agent=Code_Review");
    let cfg = ollie.sh("grep -E '^(agent|maxSteps|stop)=' $S/cfg");
    assert_eq!(cfg, "agent=code-review\nstop=[\"//\"]\nmaxSteps=7\n");
}

#[test]
fn an_agents_file_may_end_in_jsonc_or_in_capitals() {
    let json = "{\"maxSteps\": 7} // enough";
    for (file, text) in [
        ("a.jsonc", json),
        ("a.JSON", json),
        ("a.MD", "---\ndescription: Brief.\nmaxSteps: 7\n---\nBe brief.\n"),
    ] {
        let ollie = with_session(Ollie::new().file(&format!(".config/ollie/agents/{file}"), text), "agent=a");
        assert_eq!(ollie.sh("grep ^maxSteps= $S/cfg"), "maxSteps=7\n", "{file}");
    }
}

#[test]
fn a_command_may_end_in_a_comment_unless_it_takes_free_text() {
    let ollie = with_session(Ollie::new(), "");
    ollie.sh("printf '%s\\n' 'stop # now' 'sandbox readonly # for a while' 'rn s # 2' > $S/ctl");
    assert_eq!(ollie.sh("grep ^sandbox= \"$S # 2/cfg\""), "sandbox=readonly\n");
}

#[test]
fn a_profile_is_found_by_any_spelling_and_the_users_own_comes_first() {
    let ollie = Ollie::new()
        .file(".config/ollie/sandbox/My-Own", "include DEFAULT # all\nset WHOSE=mine # it's so\n");
    let ollie = with_session(ollie, "");
    for name in ["READONLY", "read-only", "Read_Only"] {
        let set =
            format!("echo sandbox default > $S/ctl; echo sandbox={name} > $S/cfg; grep ^sandbox= $S/cfg");
        assert_eq!(ollie.sh(&set), "sandbox=readonly\n");
    }
    assert_eq!(run(&ollie, "touch made 2>/dev/null; ls; echo end"), "end\n");
    ollie.sh("echo sandbox my_own > $S/ctl");
    assert_eq!(run(&ollie, "touch made; echo $WHOSE"), "mine\n");

    let own = Ollie::new().file(".config/ollie/sandbox/read-only", "include readonly\nset WHOSE=own\n");
    assert_eq!(run(&with_session(own, "sandbox=read-only"), "echo $WHOSE"), "own\n");
}

#[test]
fn a_line_of_cfg_or_of_grants_may_end_in_a_comment() {
    let cfg = "Max-Steps = 5 #was maxSteps=9\r\nuntil=grep 'a # b' f # it's quick\r\nmodel='m' # cheap\r\n";
    let grants = "host a.example.com #docs\nread ~/Draft #2 # old\nread '~/a # b'\ndeny shell(echo # x)\n";
    let ollie =
        Ollie::new().file("cfg", cfg).file("grants", grants).file("Draft #2/a", "").file("a # b/a", "");
    let ollie = with_session(
        ollie.file("project/.ollie/grants", "hide .env # secrets\n").file("project/.env", "s3cret"),
        "",
    );
    let seen = run(&ollie, "cat .env");
    assert!(!seen.contains("s3cret"), "{seen}");
    let shown = ollie.sh("cat ~/cfg > $S/cfg; grep -E '^(model|maxSteps|until)=' $S/cfg");
    assert_eq!(shown, "model=m\nmaxSteps=5\nuntil=grep 'a # b' f\n");
    let shown = ollie.sh("cat ~/grants > $S/grants; sed s,$HOME,, $S/grants");
    for line in ["host a.example.com\n", "read /Draft #2\n", "read \"/a # b\"\n", "deny shell(echo # x)\n"] {
        has(&shown, line);
    }
}

#[test]
fn a_file_of_tasks_may_be_a_list_or_be_spread_over_lines() {
    let task = |id| {
        format!(
            "{{\n  \"ID\": \"{id}\", // its name\n  \"prompt\": \"echo '}} //' > {id}\",\n  \"cwd\": \"project\", \"max_steps\": 3, \"check\": \"grep / {id}\",\n}}"
        )
    };
    let [a, b] = ["a", "b"].map(task);
    let list = format!("[\n{a},\n{b},\n]\n");
    let utf16 = format!("\u{feff}{list}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [format!("# Two.\n{a}\n{b}"), format!("{{\"tasks\": {list}}}"), list.clone()];
    let mut ollie = start();
    ollie.model.respond(obey);
    for file in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        ollie = ollie.file("tasks", file);
        ollie.sh(&format!("rm -rf ~/out; {BATCH}"));
        let passed =
            Vec::from_iter(results(&ollie).into_iter().map(|(id, result)| (id, result["passed"] == true)));
        assert_eq!(passed, [("a".into(), true), ("b".into(), true)]);
    }
    has(&ollie.file("tasks", format!("[{a},\n{b}")).fails(BATCH), "line 10: the file ends before the ]");
}

#[test]
fn a_path_that_was_stored_without_quotes_is_not_cut_at_a_comment_sign() {
    let ollie = Ollie::new().file("a # b/file", "").file("a/file", "").up();
    ollie.session("name=first");
    ollie.sh(r#"echo "always read '$HOME/a # b'" > $OLLIE/session/first/grants; sed -i 's/"//g' ~/.config/ollie/grants/*"#);
    ollie.session("name=second");
    let granted = ollie.sh("sed s,$HOME,, $OLLIE/session/second/grants");
    assert_eq!(granted, "read \"/a # b\"\n");
}

#[test]
fn a_number_may_be_grouped_or_in_thousands_and_a_switch_any_word_for_it() {
    let ollie = with_session(Ollie::new(), "");
    let set = "echo maxTokens=4,096 contextWindow=128K maxSteps=1_000 verify=No checkpoints=false > $S/cfg";
    let shown =
        ollie.sh(&format!("{set}; grep -E '^(maxTokens|contextWindow|maxSteps|verify|checkpoints)=' $S/cfg"));
    assert_eq!(shown, "maxTokens=4096\ncontextWindow=128000\nmaxSteps=1000\nverify=off\ncheckpoints=off\n");
    for unclear in ["1,5", "0,500", "1.5k", "k"] {
        ollie.fails(&format!("echo maxSteps={unclear} > $S/cfg"));
        has(&ollie.sh("tail -1 $OLLIE/errors"), &format!("a whole number above 0, not \"{unclear}\""));
    }
}

#[test]
fn text_is_appended_to_system_and_title_and_a_blank_line_empties_them() {
    let ollie = with_session(Ollie::new(), "");
    for (file, joined) in [("system", "one\ntwo\n"), ("title", "one two\n")] {
        let written = |script: &str| ollie.sh(&format!("f=$S/{file}; {script}; cat $f"));
        assert_eq!(written("echo one >> $f; echo two >> $f; echo >> $f"), joined);
        assert_eq!(written("echo three > $f"), "three\n");
        assert_eq!(written("echo > $f"), "");
        written(&format!("echo one | ollie-9p write session/s/{file}"));
        assert_eq!(written("echo two >> $f"), joined);
    }
    ollie.sh("head -c 1048000 /dev/zero | tr '\\0' a > $S/system");
    ollie.fails("head -c 1000 /dev/zero | tr '\\0' b >> $S/system");
    assert_eq!(ollie.sh("wc -c < $S/system"), "1048001\n");
}

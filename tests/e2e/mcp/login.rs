//! Logging in to a server by OAuth, over HTTPS.

use serde_json::json;

use super::{CONFIG, await_state, machine, ours};
use crate::harness::Ollie;
use crate::model::call;
use crate::session::{has, result_of, with_session};
use crate::view::{ABSENT, OUTSIDE, check};

const BROWSER: &str =
    "#!/usr/bin/python3\nimport sys, urllib.request\nurllib.request.urlopen(sys.argv[1]).read()\n";
const TOKENS: &str = "~/.local/state/ollie/mcp-tokens";
const CURE: &str = "run ollie login --mcp wiki";
const KNOWN: &str = "you are [hidden]\n";

/// A machine whose `wiki` is the server of oauth.py, which runs in `~/site`, and that server's URL.
fn site() -> (Ollie, String) {
    let ollie = machine(json!({}), json!({"mcp": ["wiki", "a"]}))
        .file("site/oauth.py", include_str!("oauth.py"))
        .file("browser", BROWSER);
    ollie.sh(
        "cd ~/site; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test \
        -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem",
    );
    ollie.spawn("cd ~/site; exec python3 oauth.py > port");
    ollie.until("test $(wc -l < ~/site/port) = 1");
    let url = format!("https://127.0.0.1:{}/mcp", ollie.sh("cat ~/site/port").trim());
    let home = ollie.home.display().to_string();
    let ollie = ollie
        .env("SSL_CERT_FILE", format!("{home}/site/cert.pem"))
        .env("BROWSER", format!("{home}/browser"))
        .file(CONFIG, json!({"mcpServers": {"wiki": {"url": url}, "a": ours()}}).to_string());
    (ollie, url)
}

#[test]
fn a_login_takes_effect_at_once_and_lasts_until_the_logout() {
    let ollie = site().0.up();
    has(&ollie.fails("$T/wiki__whoami"), CURE);
    let said = ollie.sh("ollie login --mcp wiki");
    assert!(said.contains("/authorization?") && said.ends_with("Logged in to wiki.\n"), "{said}");
    await_state(&ollie, "wiki", "running\t1 tools");
    assert_eq!(ollie.sh(&format!("$T/wiki__whoami; stat -c %a {TOKENS}/*")), format!("{KNOWN}600\n"));
    ollie.kill9("mcpfs");
    assert_eq!(
        ollie.sh("$T/wiki__whoami; cat ~/site/grants; ollie ls"),
        format!("{KNOWN}authorization_code\n")
    );

    assert_eq!(ollie.sh(&format!("ollie logout --mcp wiki; ls -A {TOKENS}")), "Logged out of wiki.\n");
    has(&ollie.fails("$T/wiki__whoami"), CURE);
    has(&ollie.fails("ollie logout --mcp wiki"), "not logged in to wiki");
}

#[test]
fn a_logout_revokes_the_tokens_or_says_that_it_could_not() {
    let ollie = site().0.up();
    let log_in_and_out = "ollie login --mcp wiki > /dev/null; ollie logout --mcp wiki";
    assert_eq!(ollie.sh(&format!("{log_in_and_out}; ls ~/site/valid")), "Logged out of wiki.\n");
    let said = ollie.fails(&format!("touch ~/site/broken; {log_in_and_out}"));
    has(&said, "the tokens are removed, but the server may still accept them");
    has(&said, "cannot revoke [hidden]");
    assert_eq!(
        ollie.sh(&format!("ls -A {TOKENS}; touch ~/site/final; {log_in_and_out}")),
        "Logged out of wiki.\n"
    );
}

#[test]
fn tokens_that_a_killed_server_had_written_but_not_yet_put_in_place_are_used() {
    let ollie = site().0.up();
    let file = ollie.sh(&format!("ollie login --mcp wiki > /dev/null; ls {TOKENS}/*"));
    let ollie = ollie.env("FILE", file.trim());
    ollie.sh(
        "cp $FILE ~/spent; rm ~/site/valid/*access*; $T/wiki__whoami; mv $FILE $FILE.new; cp ~/spent $FILE",
    );
    ollie.kill9("mcpfs");
    assert_eq!(ollie.sh("rm ~/site/valid/*access*; $T/wiki__whoami"), KNOWN);
    ollie.sh("head -c 40 $FILE > $FILE.new");
    ollie.kill9("mcpfs");
    assert_eq!(ollie.sh(&format!("$T/wiki__whoami; ollie logout --mcp wiki >&2; ls -A {TOKENS}")), KNOWN);
}

#[test]
fn tokens_are_refreshed_when_refused_or_expired() {
    let ollie = site().0.up();
    let refreshes = || ollie.sh("grep -c refresh_token ~/site/grants").trim().parse::<u32>().unwrap();
    ollie.sh("ollie login --mcp wiki; $T/wiki__whoami; rm ~/site/valid/*access*; touch ~/site/brief");
    assert_eq!(ollie.sh("$T/wiki__whoami"), KNOWN);
    assert_eq!(refreshes(), 1);
    assert_eq!(ollie.sh("rm ~/site/brief; $T/wiki__whoami"), KNOWN);
    assert_eq!(refreshes(), 2);

    ollie.kill9("mcpfs");
    has(&ollie.fails("touch ~/site/broken; rm ~/site/valid/*access*; $T/wiki__whoami"), "no [hidden]");
    assert_eq!(ollie.sh("rm ~/site/broken; $T/wiki__whoami"), KNOWN);
    ollie.fails("cat $OLLIE/{mcp,errors} ~/.local/state/ollie/log/* | grep t0ken");
    has(&ollie.fails("rm ~/site/valid/*; $T/wiki__whoami"), CURE);
    assert_eq!(ollie.sh("ollie login --mcp wiki > /dev/null; $T/wiki__whoami"), KNOWN);
}

#[test]
fn no_command_server_or_agent_gets_the_tokens() {
    let (ollie, url) = site();
    let ollie = with_session(ollie, "agent=mine");
    let file = ollie.sh(&format!("ollie login --mcp wiki > /dev/null; grep -l t0ken {TOKENS}/*"));
    check(
        &ollie,
        &[
            ("$OLLIE/t/wiki__whoami | grep -F '[hidden]'", ""),
            (&format!("cat {}", file.trim()), OUTSIDE),
            ("cat $OLLIE/mcp.login", ABSENT),
        ],
    );
    assert_eq!(ollie.sh("$T/a__pry"), "denied\n");
    ollie.fails(&format!("echo 'read {TOKENS}' > $S/grants"));
    for ask in ["rdwr mcp.login", "write mcp.logout"] {
        has(
            &ollie.fails(&format!("echo wiki | USER='session=k mcp=wiki' ollie-9p -a mcpfs {ask}")),
            "an agent may not",
        );
    }
    ollie.fails(&format!("grep -rl t0ken ~/.local | grep -vxF {}", file.trim()));

    let ollie = ollie.file(CONFIG, json!({"mcpServers": {"wiki": {"url": format!("{url}2")}}}).to_string());
    has(&ollie.fails("$T/wiki__whoami"), CURE);
}

#[test]
fn a_projects_server_is_logged_in_to_once_it_is_trusted() {
    let (ollie, url) = site();
    let servers = json!({"mcpServers": {"wiki": {"url": url}}});
    let ollie = with_session(ollie.file(CONFIG, "").file("project/.mcp.json", servers.to_string()), "");
    has(&ollie.fails("ollie login --mcp wiki"), "run ollie trust");
    ollie.sh("ollie trust --yes");
    ollie.until(&format!("grep '{CURE}' $S/mcp"));
    ollie.sh("ollie login --mcp wiki");
    ollie.until(r"grep -P '^wiki\trunning' $S/mcp");
    assert_eq!(result_of(&ollie, call("wiki__whoami", json!({}))), KNOWN);
    ollie.sh("ollie logout --mcp wiki");
    ollie.until(&format!("grep '{CURE}' $S/mcp"));
}

#[test]
fn a_shell_logs_in_through_the_file_and_a_stray_visit_is_turned_away() {
    let ollie = site().0.up();
    let script = r#"exec 3<>$OLLIE/mcp.login; echo wiki >&3; read -r page <&3
        port=$(grep -oP '127.0.0.1%3A\K\d+(?=%2Fcallback)' <<< "$page")
        ~/browser "http://127.0.0.1:$port/callback?code=x&state=y" 2>&1 | grep -o 'Error 400'
        ~/browser "$page"; cat <&3; $T/wiki__whoami"#;
    assert_eq!(ollie.sh(script), format!("Error 400\nlogged in to wiki\n{KNOWN}"));
    has(&ollie.fails("touch ~/site/deny; ollie login --mcp wiki"), "refused: access_denied");
    assert_eq!(ollie.sh("$T/wiki__whoami"), KNOWN);
    ollie.sh(&format!(r#"echo '{{"credentials": "t0ken"}}' > {TOKENS}/*"#));
    ollie.kill9("mcpfs");
    let refusal = ollie.fails("$T/wiki__whoami");
    assert!(refusal.contains(CURE) && !refusal.contains("t0ken"), "{refusal}");
}

#[test]
fn a_login_that_cannot_work_says_why() {
    let keyed = json!({"url": super::web::start("key"), "headers": {"Authorization": "key"}});
    let ollie = machine(json!({"a": ours(), "keyed": keyed, "off": {"disabled": true}}), json!({})).up();
    for (name, cause) in [
        ("a", "only a server with a url"),
        ("keyed", "has an Authorization header"),
        ("off", "off is disabled"),
        ("nobody", "there is no MCP server"),
        ("'a b'", "one word"),
    ] {
        has(&ollie.fails(&format!("ollie login --mcp {name}")), cause);
    }
}

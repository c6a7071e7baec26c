//! The grant `login`: where netfs sends the secret, what it asks first, and what it lets back in.

use super::ask::{answer, attend};
use super::forge::{self, HOST};
use super::{grant, in_each_mode};
use crate::cli::terminal::Terminal;
use crate::harness::Ollie;
use crate::model::say;
use crate::session::{has, result_of, shell, with_session};

/// Starts a session, for which every host is the forge. It gives the forge's own port too.
fn behind_forge(ollie: Ollie) -> (Ollie, String) {
    let (ollie, port, _) = forge::start(ollie);
    (with_session(ollie, ""), port)
}

fn with_login(ollie: Ollie, login: &str) -> Ollie {
    let (ollie, _) = behind_forge(ollie);
    grant(&ollie, &format!("login {login}"));
    ollie
}

fn run(ollie: &Ollie, command: &str) -> String {
    result_of(ollie, shell(command))
}

#[test]
fn git_asks_for_its_one_repository_and_goes_on() {
    in_each_mode(|ollie| {
        let (ollie, port) = behind_forge(ollie);
        attend(&ollie);
        let own = format!("localhost:{port}");
        for (reach, host) in [(format!("host {HOST}"), HOST), (format!("port {port}"), &own)] {
            grant(&ollie, &reach);
            let list = shell(&format!("git ls-remote https://{host}/app.git"));
            let [question, result] = answer(&ollie, list, "approve $ID");
            assert_eq!(question, format!("s\tlogin {host}/app.git\n"));
            has(&result, "refs/heads/main");
        }
        let other = format!("git ls-remote https://{HOST}/other.git");
        let [question, result] = answer(&ollie, shell(&other), "deny $ID not that one");
        assert_eq!(question, format!("s\tlogin {HOST}/other.git\n"));
        has(&result, "not that one");
        has(&run(&ollie, &other), "the user said no");
        ollie.fails("grep 'other.git.* known' ~/requests");
        ollie.fails("grep -rsD skip -e made-up-s3cre[t] -e YW5uOm1hZGU[t] ~/.local/state");
    });
}

#[test]
fn a_push_is_asked_for_and_always_keeps_only_fast_forwards_of_its_branch() {
    in_each_mode(|ollie| {
        let ollie = with_login(ollie, &format!("{HOST}/app.git"));
        attend(&ollie);
        run(&ollie, &format!("git clone -q https://{HOST}/app.git $TMPDIR/app"));
        let push = |flags: &str| {
            format!("cd $TMPDIR/app; git add .; git commit -q --allow-empty {flags}; git push -qf")
        };
        let pushed = || ollie.sh("git -C ~/forge/app.git log --format=%s main | xargs");

        let [question, result] = answer(&ollie, shell(&push("-m two")), "deny $ID not yet");
        has(&question, &format!("push to {HOST}/app.git: fast-forward refs/heads/main"));
        has(&result, "not yet");
        assert_eq!(pushed(), "one\n");
        answer(&ollie, shell(&push("-m three")), "approve $ID");
        assert_eq!(ollie.sh("grep -c . $S/grants"), "1\n");
        answer(&ollie, shell(&push("-m four")), "always $ID");
        has(&ollie.sh("cat $S/grants"), &format!("push {HOST}/app.git main"));
        // This is more than netfs holds back to judge a request.
        let large =
            "head -c 36M /dev/urandom > $TMPDIR/app/large; git -C $TMPDIR/app config core.compression 0";
        run(&ollie, &format!("{large}; {}", push("-m five")));
        assert_eq!(pushed(), "five four three two one\n");

        let never = "always $ID > ask/ctl 2>/dev/null || echo deny $ID";
        has(&answer(&ollie, shell(&push("--amend -m six")), never)[0], "rewrite refs/heads/main");
        has(&ollie.sh("cat $OLLIE/errors"), "this change is approved once");
        assert_eq!(pushed(), "five four three two one\n");
    });
}

#[test]
fn the_secret_goes_only_to_its_own_host_port_and_path_and_only_over_tls() {
    let ollie = with_login(Ollie::new(), &format!("{HOST}/away"));
    grant(&ollie, "host other.example.com");
    grant(&ollie, &format!("host {HOST}:8443"));
    let script = format!(
        "for url in {HOST}/away/a {HOST}/awayside {HOST}/away/../b {HOST}/away/%2e%2e/c {HOST}:8443/away/d; do
            curl -s --path-as-is https://$url; done
        curl -s http://{HOST}/away/e; curl -sp http://{HOST}/away/f
        curl -s -H 'Host: other.example.com' https://{HOST}/away/g
        curl -s --location-trusted https://{HOST}/away?https://other.example.com/away/h"
    );
    has(&run(&ollie, &script), "never sent over plain http");
    let known = ollie.sh("grep ' known' ~/requests | cut -d' ' -f2,3 | cut -d? -f1");
    assert_eq!(known, format!("{HOST} /away/a\n{HOST} /away/g\n{HOST} /away\n"));
    ollie.sh("grep 'other.example.com /away/h unknown' ~/requests");
}

#[test]
fn a_reply_does_not_repeat_the_secret() {
    let ollie = with_login(Ollie::new(), HOST);
    let masked = format!("Basic {} ann:{}\n", "*".repeat(24), "*".repeat(14));
    let shown = run(&ollie, &format!("curl -si https://{HOST}/echo"));
    has(&shown, &masked);
    has(&shown, "x-echo: Basic ****");
    assert!(!shown.contains("issued"), "{shown}");
    assert_eq!(run(&ollie, &format!("curl -s --compressed https://{HOST}/echo?gzip")), masked);
    has(&run(&ollie, &format!("curl -s https://{HOST}/echo?br")), "cannot be checked");
}

#[test]
fn tls_is_ended_only_for_a_login_and_the_real_certificate_is_checked() {
    let ollie = with_login(Ollie::new(), HOST);
    grant(&ollie, "host other.example.com");
    grant(&ollie, "login impostor.example.com");
    let issuer = |host| run(&ollie, &format!("curl -sv https://{host}/public 2>&1 | grep issuer:"));
    has(&issuer(HOST), "ollie sandbox authority");
    has(&issuer("other.example.com"), "forge");
    has(&run(&ollie, "curl -sk https://impostor.example.com/a"), "so nothing was sent");
    ollie.fails("grep impostor ~/requests");
    grant(&ollie, "drop host other.example.com");
    grant(&ollie, &format!("drop login {HOST}"));
    has(&run(&ollie, &format!("curl -s https://{HOST}/a")), "you need the grant");
}

#[test]
fn python_node_and_java_trust_the_authority() {
    in_each_mode(|ollie| {
        let java = "class Get { public static void main(String[] words) throws Exception {
            java.net.URI.create(words[0]).toURL().openStream().transferTo(System.out); } }";
        let (ollie, port) = behind_forge(ollie.file("project/Get.java", java));
        grant(&ollie, &format!("login 127.0.0.1:{port}"));
        let script = format!(
            "url=https://127.0.0.1:{port}/a; curl -s http://127.0.0.1:{port}/a
            python3 -c 'import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read().decode(), end=\"\")' $url
            node --no-warnings -e 'fetch(process.argv[1]).then(r => r.text()).then(t => process.stdout.write(t))' $url
            java Get.java $url 2>&1 | grep -v ^Picked"
        );
        assert_eq!(run(&ollie, &script), "private\n".repeat(4));
    });
}

#[test]
fn the_chat_warns_of_a_whole_host_and_offers_no_always_for_a_change() {
    let ollie = with_login(Ollie::new(), &format!("{HOST}/app.git"));
    ollie.model.script([shell(&format!("curl -s -X DELETE https://{HOST}/items/1")), say("finished")]);
    let terminal = Terminal::open(&ollie, "exec ollie attach s");
    terminal
        .press("go\r")
        .shows("Take care: The agent could read all that you can")
        .shows("y, a or n?")
        .press("y\r");
    terminal.shows(&format!("DELETE {HOST}/items/1")).shows("y or n?");
    ollie.fails("grep 'DELETE.* known' ~/requests");
    terminal.press("y\r").shows("finished");
    ollie.sh("grep 'DELETE.* known' ~/requests");
}

#[test]
fn with_nobody_to_ask_a_change_is_refused_and_a_push_names_its_grant() {
    let (ollie, _) = behind_forge(Ollie::new());
    let script = format!(
        "curl -s -d x https://{HOST}/items; git clone -q https://{HOST}/app.git $TMPDIR/app; cd $TMPDIR/app
        git commit -qm two --allow-empty; git push -q"
    );
    ollie.model.script([shell(&script), say("done")]);
    let ran = ollie.spawn(&format!("ollie run --grant 'login {HOST}' go </dev/null")).wait();
    has(&ran.stderr, &format!("nobody to ask: POST {HOST}/items"));
    has(&ran.stderr, &format!("add --grant 'push {HOST}/app.git main'"));
    ollie.fails("grep 'POST.*\\(items\\|receive-pack\\)' ~/requests");
}

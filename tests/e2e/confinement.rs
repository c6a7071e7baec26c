//! Each server under its own profile, made to try what it must not do.

use crate::harness::Ollie;
use crate::model::say;
use crate::session::{has, with_session};

const ABIS: [&str; 3] = ["3", "4", ""];

fn with_profile(ollie: Ollie, server: &str, rules: &str) -> Ollie {
    ollie.file(&format!(".config/ollie/sandbox/servers/{server}"), rules)
}

fn enforced(ollie: &Ollie, server: &str) -> String {
    ollie.sh(&format!("olliesrv status | grep ^{server} | cut -f4")).trim_end().to_owned()
}

#[test]
fn status_tells_what_each_server_has_given_up_and_the_kernel_agrees() {
    let ollie = Ollie::new().env("OLLIE_LANDLOCK_ABI", "4").up();
    let stored = "no exec, no network, no unix sockets";
    let dials = "no exec, no network";
    let filters = |name| ollie.sh(&format!("grep Seccomp_filters /proc/{}/status", ollie.pid(name)));
    ollie.kill9("toolfs");
    for (server, lost) in [
        ("backendfs", "no exec, no unix sockets"),
        ("toolfs", stored),
        ("mcpfs", "no exec"),
        ("skillfs", stored),
        ("dirfs", stored),
        ("sessionfs", dials),
        ("muxfs", dials),
        ("elevated", dials),
    ] {
        assert_eq!(enforced(&ollie, server), format!("landlock ABI 4, {lost}"));
        assert_ne!(filters(server), filters("olliesrv"));
    }
    assert_eq!(enforced(&ollie, "execfs"), "unconfined");
}

#[test]
fn without_landlock_servers_run_and_say_so() {
    let ollie = Ollie::new().env("OLLIE_LANDLOCK_ABI", "0").up();
    assert_eq!(ollie.sh("echo kept > $OLLIE/m/note; cat $OLLIE/m/note"), "kept\n");
    assert_eq!(enforced(&ollie, "dirfs"), "unconfined: OLLIE_LANDLOCK_ABI=0 turns Landlock off");
    has(&ollie.sh("cat ~/.local/state/ollie/log/dirfs.log"), "running unconfined");
}

#[test]
fn a_bad_profile_stops_the_start_and_is_named_by_line() {
    let ollie = with_profile(Ollie::new(), "muxfs", "include servers/muxfs\nraed /srv\n");
    has(&ollie.fails("olliesrv"), "servers/muxfs:2: unknown rule");
    ollie.fails("mountpoint -q $OLLIE");
}

#[test]
fn a_lone_server_of_stored_files_obeys_a_narrowed_profile() {
    let servers = [("toolfs", "OWN", "t"), ("skillfs", "OWN", "sk"), ("dirfs", "DIRS", "m")];
    for (abi, (server, dirs, dir)) in ABIS.into_iter().flat_map(|abi| servers.map(|server| (abi, server))) {
        let write = format!("echo new | ollie-9p -a {server} write {dir}/f.md");
        let ollie = Ollie::new().env("OLLIE_LANDLOCK_ABI", abi);
        ollie.server(server, &[]);
        ollie.sh(&write);
        ollie.kill9(server);
        let ollie = with_profile(ollie, server, &format!("read ${dirs}"));
        ollie.server(server, &[]);
        has(&ollie.fails(&write), "denied");
        assert_eq!(ollie.sh(&format!("ollie-9p -a {server} read {dir}/f.md")), "new\n");
    }
}

#[test]
fn sessionfs_follows_no_link_out_of_its_state() {
    for abi in ABIS {
        let ollie = with_session(Ollie::new().env("OLLIE_LANDLOCK_ABI", abi).file("notes", "mine"), "");
        ollie.sh("ln -sf ~/notes $(echo ~/.local/state/ollie/sessions/*)/chat");
        has(&ollie.fails("cat $S/chat"), "Permission denied");
        let ollie = with_profile(ollie, "sessionfs", "include servers/sessionfs\nwrite ~/notes");
        ollie.kill9("sessionfs");
        ollie.sh("cat $S/chat");
    }
}

#[test]
fn a_transcript_is_named_for_the_local_time() {
    let ollie = with_session(Ollie::new().env("TZ", "Pacific/Kiritimati"), "");
    let hours = ollie.sh("date +%dT%H; echo save > $S/ctl; date +%dT%H");
    let name = ollie.sh("until ls $OLLIE/tr | grep chat; do sleep 0.01; done");
    assert!(hours.lines().any(|hour| name[6..].starts_with(hour)), "{name} at {hours}");
    assert_eq!(ollie.sh("date +%z"), "+1400\n");
}

#[test]
fn muxfs_reads_scripts_only_among_the_views_and_dials_any_socket() {
    for abi in ABIS {
        let script = "mount $HOME/extra.sock /extra\n";
        let ollie =
            Ollie::new().env("OLLIE_LANDLOCK_ABI", abi).file("script", script).file("d/f", "there").up();
        ollie.server("dirfs", &["--listen", "../extra.sock", "d=~/d"]);
        let through_view =
            |session: String| format!("cat $(sed -n s/^OLLIE=//p $OLLIE/session/{session}/env)/extra/d/f");
        ollie.sh("ln -s ~/script ~/.config/ollie/views/default");
        ollie.fails(&through_view(ollie.session("")));
        has(&ollie.sh("cat $OLLIE/errors").to_lowercase(), "permission denied");
        ollie.sh("cp --remove-destination ~/script ~/.config/ollie/views/default");
        assert_eq!(ollie.sh(&through_view(ollie.session(""))), "there");
    }
}

#[test]
fn backendfs_rereads_a_replaced_env_file_but_follows_no_link_elsewhere() {
    for (abi, dir) in [("3", "~/.config/ollie"), ("4", "~/dotfiles"), ("", "~/dotfiles")] {
        let ollie = Ollie::new().env("OLLIE_LANDLOCK_ABI", abi).unset("OLLIE_ENABLED_BACKENDS");
        ollie.sh(&format!(
            "mkdir -p ~/.config/ollie {dir}; touch {dir}/real; ln -s {dir}/real ~/.config/ollie/env"
        ));
        let ollie = ollie.file("notes", "").up();
        ollie.sh(&format!("cd {dir}; echo OLLIE_ENABLED_BACKENDS=anthropic > new; mv new real"));
        assert_eq!(ollie.sh("echo invalidate > $OLLIE/ctl; cut -f1 $OLLIE/models | uniq"), "anthropic\n");
        ollie.fails("ln -sf ~/notes ~/.config/ollie/env; echo invalidate > $OLLIE/ctl");
        has(&ollie.sh("cat $OLLIE/errors"), "Permission denied");
    }
}

#[test]
fn backendfs_has_the_network_only_by_its_profile() {
    let ask = "echo hi | ollie-9p -a backendfs rdwr generate";
    let ollie = with_profile(Ollie::new(), "backendfs", "read $CONFIG");
    ollie.model.script([say("hello")]);
    ollie.server("backendfs", &[]);
    ollie.fails(ask);
    assert_eq!(ollie.model.requests().len(), 0);
    ollie.kill9("backendfs");
    ollie.sh("rm ~/.config/ollie/sandbox/servers/backendfs");
    ollie.server("backendfs", &[]);
    has(&ollie.sh(ask), "hello");
}

#[test]
fn no_session_takes_a_servers_profile() {
    let ollie = with_session(Ollie::new(), "");
    ollie.fails("echo sandbox=servers/muxfs > $S/cfg");
    has(&ollie.sh("cat $OLLIE/errors"), "sandbox must be a name");
    has(&ollie.sh("echo sandbox=net > $S/cfg; cat $S/sandbox"), "network: allowed");
}

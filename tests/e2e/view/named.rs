//! Views that agent files name.

use super::{ABSENT, check, run};
use crate::harness::Ollie;
use crate::session::{has, with_session};

/// The agent `narrow` has no memory or skills. `broken` and `lost` name views that cannot be made.
fn with_views(pairs: &str) -> Ollie {
    let ollie = ["narrow", "broken", "lost"].iter().fold(Ollie::new(), |ollie, name| {
        ollie.file(&format!(".config/ollie/agents/{name}.json"), format!(r#"{{"view": "{name}"}}"#))
    });
    let ollie = ollie
        .file(".config/ollie/agents/astray.json", r#"{"view": "../namespace"}"#)
        .file(".config/ollie/skills/knit.md", "---\ndescription: Knitting.\n---\n")
        .file(".config/ollie/views/narrow", ". shipped/default\nunmount /m\nunmount /sk\n")
        .file(".config/ollie/views/broken", "\nbind /nope /x\n");
    with_session(ollie, pairs)
}

#[test]
fn an_agent_gets_the_view_that_its_file_names_and_is_promised_no_more() {
    let ollie = with_views("agent=narrow");
    ollie.kill9("sessionfs");
    check(&ollie, &[("ls $OLLIE/m", ABSENT), ("echo x > $OLLIE/tmp/f", "")]);
    let promises = |session: &str| {
        let prompt = ollie.sh(&format!("cat $OLLIE/session/{session}/systemprompt"));
        ["- m/", "Knitting", "- tmp/"].map(|part| prompt.contains(part))
    };
    assert_eq!(promises("s"), [false, false, true]);
    assert_eq!(promises(&ollie.session("")), [true; 3]);
}

#[test]
fn an_unknown_or_broken_view_is_refused_when_the_agent_is_set() {
    let ollie = with_views("");
    for (agent, cause) in
        [("lost", "views/lost"), ("broken", "views/broken:2: /nope"), ("astray", "view must be")]
    {
        has(&ollie.fails(&format!("echo {agent} | ollie-9p write session/s/agent")), cause);
        has(&ollie.fails(&format!("echo agent={agent} | ollie-9p write session/new")), cause);
    }
    assert_eq!(ollie.sh("cat $S/agent; wc -l < $OLLIE/session/idx"), "default\n1\n");
}

#[test]
fn a_persons_switch_of_agent_takes_effect_for_the_next_call() {
    let ollie = with_views("");
    let view = run(&ollie, "ls $OLLIE/m && echo $OLLIE");
    let view = view.trim();
    ollie.sh(&format!(
        "ls {view}/m; echo narrow | ollie-9p -a sessionfs write session/s/agent; test ! -e {view}/m"
    ));
    check(&ollie, &[("ls $OLLIE/m", ABSENT), ("ls $OLLIE/tmp", "")]);
    ollie.sh("echo default > $S/agent");
    check(&ollie, &[("echo x > $OLLIE/m/f", "")]);
}

#[test]
fn kin_have_the_same_view_and_no_route_leads_an_agent_or_its_child_to_another() {
    let ollie = with_views("agent=narrow");
    ollie.session("name=alike agent=narrow");
    ollie.session("name=wider");
    check(
        &ollie,
        &[
            ("cat $N/alike/state", ""),
            ("cat $N/wider/state", ABSENT),
            ("echo name=kid agent=default > $N/new; echo lost > $N/kid/agent", ""),
            ("echo view=default > $N/kid/cfg", "unknown key"),
            ("echo view=default > $N/new", "unknown key"),
        ],
    );
    let own = "V=$(sed -n 's/^OLLIE=//p' $S/env)";
    ollie.fails(&format!("{own}; echo default > $V/session/s/agent"));
    ollie.sh(&format!(
        "{own}; echo {{}} > $OLLIE/a/narrow.json; echo narrow > $V/session/s/agent; test ! -e $V/m
        K=$OLLIE/session/kid; cp $K/cfg cfg; cat cfg > $K/cfg
        V=$(sed -n 's/^OLLIE=//p' $K/env); test -e $V/tmp; test ! -e $V/m"
    ));
    ollie.sh("echo default > $OLLIE/session/kid/agent");
    check(&ollie, &[("cat $N/kid/state", ABSENT)]);
}

#[test]
fn a_persons_changes_to_ns_widen_no_view() {
    let ollie = with_views("");
    let before = run(&ollie, "ls $OLLIE $OLLIE/m");
    ollie.sh(
        "echo 'mount execfs /exec\nbind -b /t /m\nmount -c dirfs /a a' > $OLLIE/ns; test -e $OLLIE/m/shell",
    );
    ollie.fails("V=$(sed -n 's/^OLLIE=//p' $S/env); echo bind / ${V#$OLLIE} > $OLLIE/ns");
    has(&ollie.sh("cat $OLLIE/errors"), "/.view is the namespace's own");
    assert_eq!(run(&ollie, "ls $OLLIE $OLLIE/m"), before);
    check(&ollie, &[("touch $OLLIE/a/new.json", "denied"), ("echo mount execfs /e > $OLLIE/ns", "denied")]);
    ollie.sh(&format!(
        "cd $OLLIE/.view/{}; test -e tmp; test ! -e exec; test ! -e m/shell",
        ollie.session("")
    ));
}

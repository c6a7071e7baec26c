//! Choosing and writing profiles.

use super::{Rig, in_each_mode, refused};
use crate::harness::Ollie;

#[test]
fn none_needs_permission_and_still_clears_the_environment() {
    let mut rig = Rig::on(Ollie::new());
    rig.spec.profile = "none".into();
    refused(rig.run("true"), "OLLIE_ALLOW_UNSANDBOXED=1");
    refused(rig.survey(), "OLLIE_ALLOW_UNSANDBOXED=1");

    let ollie = Ollie::new().env("OLLIE_ALLOW_UNSANDBOXED", "1").env("OLLIE_SANDBOX", "none");
    let mut rig = Rig::on(ollie.env("UNLISTED", "x"));
    assert_eq!(rig.sh("touch ~/outside; echo ${UNLISTED-unset}"), "unset\n");
    rig.spec.profile = "default".into();
    rig.denied("rm ~/outside");
}

#[test]
fn without_landlock_commands_fail_and_name_the_way_out() {
    let mut rig = Rig::on(Ollie::new().env("OLLIE_LANDLOCK_ABI", "0").env("OLLIE_ALLOW_UNSANDBOXED", "1"));
    refused(rig.run("touch ran"), "sandbox=none");
    assert!(!rig.ollie.project.join("ran").exists());
    assert!(rig.survey().unwrap().outline.notices[0].contains("sandbox=none"));
    rig.spec.profile = "none".into();
    rig.sh("touch ran");
}

#[test]
fn the_survey_tells_the_abi_the_grants_and_the_whole_environment() {
    let rig = Rig::on(Ollie::new().env("OLLIE_LANDLOCK_ABI", "3").env("OLLIE_NAMESPACES", "0"));
    let survey = rig.survey().unwrap();
    let cwd = format!("write {}", rig.ollie.project.display());
    for line in [
        "profile: default",
        "mode: fallback",
        "landlock: ABI 3",
        "signals to other processes: open on this kernel",
        &cwd,
    ] {
        assert!(survey.description.lines().any(|it| it == line), "{line}: {}", survey.description);
    }
    let env: String = survey.env.iter().map(|(name, value)| format!("{name}={value}\0")).collect();
    assert_eq!(rig.sh("cat /proc/$$/environ"), env);
}

#[test]
fn owners_share_an_outline_that_shows_no_directory_of_theirs() {
    in_each_mode(Ollie::new, |mut rig| {
        let first = rig.survey().unwrap();
        rig.spec.owner = "two".into();
        let outline = rig.wait(rig.sandbox().outline()).unwrap();
        let extent = outline.extent.unwrap();
        assert!(outline.writable && extent.writable.contains(&rig.ollie.project));
        assert_eq!(extent.has_own_tmp, rig.sh("echo $TMPDIR") == "/tmp\n");
        for private in
            [first, rig.survey().unwrap()].into_iter().flat_map(|survey| survey.reach.unwrap().private)
        {
            assert!(!extent.writable.contains(&private), "{}", private.display());
        }
    });
}

#[test]
fn a_profile_reads_as_people_type_it_and_applies_at_once() {
    let mut rig = Rig::on(Ollie::new().file("my notes/f", "mine"));
    rig.denied("cat ~/'my notes'/f");
    let typed = "\u{feff}# mine\rInclude default\r\n\r\n  READ \"~/my notes/\"  # why\r\nset A = 'b c'\r\n";
    rig.ollie = rig.ollie.file(".config/ollie/sandbox/default", typed);
    assert_eq!(rig.sh("cat ~/'my notes'/f; echo $A"), "mineb c\n");
    rig.denied("touch ~/'my notes'/g");
}

#[test]
fn a_bad_profile_is_refused_by_file_and_line() {
    let ollie = Ollie::new().file(".config/ollie/sandbox/typo", "include default\nraed /srv\n");
    let mut rig = Rig::on(
        ollie
            .file(".config/ollie/sandbox/loop", "include back")
            .file(".config/ollie/sandbox/own", "include own")
            .file(".config/ollie/sandbox/back", "include loop"),
    );
    let faults = [
        ("typo", "sandbox/typo:2: unknown rule \"raed\""),
        ("loop", "includes itself"),
        ("own", "own includes itself"),
        ("absent", "no sandbox profile absent"),
        ("servers/muxfs", "a server's profile"),
        ("../env", "cannot name a sandbox profile"),
    ];
    for (profile, cause) in faults {
        rig.spec.profile = profile.into();
        refused(rig.run("true"), cause);
    }
}

#[test]
fn a_rule_that_conceals_a_path_holds_or_is_refused() {
    for (rule, holds) in [
        ("redact $PROJECT/sec/env", false),
        ("redact ~/project/sec/env", false),
        ("private $PROJECT/sec", false),
        ("read ~/apart\nprivate ~/apart/sec", false),
        ("redact ~/apart/sec/env", true),
        ("private ~/apart/sec", true),
    ] {
        let machine = || Ollie::new().file("project/sec/env", "").file("apart/sec/env", "API_TOKEN=SECRET\n");
        super::in_each_mode(machine, |mut rig| {
            rig.ollie = rig.ollie.file(".config/ollie/sandbox/default", format!("include default\n{rule}\n"));
            match holds {
                true => assert!(!rig.sh("cat ~/apart/sec/env 2>&1 || true").contains("SECRET"), "{rule}"),
                false => refused(rig.run("true"), "cannot hold"),
            }
        });
    }
}

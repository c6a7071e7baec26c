//! `ns`: changing the namespace while it runs.

use ninep::Files;

use super::{check, mount, two_servers};
use crate::harness::Ollie;
use crate::session::has;

#[test]
fn a_change_shows_at_once_through_the_mount() {
    let commands =
        "cat u/both; echo mount -b two /u d > ns; cat u/both; echo bind /u/one /file > ns; cat file
        echo unmount /file > ns; test ! -e file; echo unmount /u > ns; test ! -e u; cat ns";
    check("mount one /u d", commands, "onetwoone");
}

#[test]
fn a_shell_inside_a_directory_sees_what_is_mounted_on_it() {
    let commands =
        "cd d; echo mount -b two /d d > $OLLIE/ns; cat both; echo unmount /d > $OLLIE/ns; cat both";
    check("mount one /", commands, "twoone");
}

#[test]
fn a_directory_in_use_turns_read_only_with_its_mount() {
    let commands = "cd d; touch early; echo mount -r one / > $OLLIE/ns; ls $OLLIE > /dev/null
        touch late $OLLIE/d/late 2>&1 | grep -c denied";
    check("mount one /", commands, "2\n");
}

#[test]
fn a_client_that_is_already_attached_sees_a_change() {
    let (ollie, _) = two_servers();
    mount(&ollie, "mount one /");
    let seen = service::block_on(async {
        let root = service::connect(&ollie.settings(), "ollie");
        let dir = root.at("d").await?;
        ollie.sh("printf 'mount two /2 d\nmount -b two /d d' > $OLLIE/ns");
        Ok([root.read("2/both").await?, dir.read("both").await?])
    });
    assert_eq!(seen.unwrap(), ["two", "two"]);
}

#[test]
fn a_write_with_a_faulty_line_changes_nothing_and_names_the_line() {
    let (ollie, _) = two_servers();
    let ollie = ollie.file(".config/ollie/views/loop", ". loop");
    mount(&ollie, "mount one /");
    ollie.sh("ln -s $XDG_RUNTIME_DIR/ollie link; ln -s link/ollie alias");
    for (line, cause) in [
        ("bind /nope /x", "ns:2: /nope"),
        ("mount ollie /x", "ns:2: ollie is this namespace itself"),
        ("mount ./alias /x", "ns:2: ./alias is this namespace itself"),
        ("mount $OLLIE/d/one /x", "is inside the mount"),
        (". ~/.config/ollie/views/loop", "loop:1: includes nest 16 deep"),
        ("bind /d/one /ns", "ns:2: /ns is the namespace's own"),
    ] {
        ollie.fails(&format!("echo 'mount two /2\n{line}' | cat > lines; cat lines > $OLLIE/ns"));
        has(&ollie.sh("tail -n 1 $OLLIE/errors"), cause);
        assert_eq!(ollie.sh("test ! -e $OLLIE/2; cat $OLLIE/ns"), "mount one /\n");
    }
    has(
        &ollie.fails("echo mount ./own / > own.ns; muxfs --ns own.ns --listen own"),
        "own.ns:1: ./own is this",
    );
}

#[test]
fn binds_of_binds_stop_at_the_stated_depth() {
    let commands = "for n in {1..8}; do echo bind /$((n-1)) /$n > ns; done; cat 8/both
        echo bind /8 /9 2> /dev/null > ns || grep -o 'go 8 deep' errors";
    check("mount one /0 d", commands, "onego 8 deep\n");
}

#[test]
fn an_include_that_muxfs_may_not_read_is_refused_without_a_hang() {
    let commands =
        "echo mount two /2 d > d/more; echo . $OLLIE/d/more 2> /dev/null > ns || grep -c more errors";
    check("mount one /", commands, "1\n");
}

#[test]
fn the_script_keeps_only_what_still_matters() {
    let commands = "for n in {1..300}; do
            printf '%s\n' 'mount two /t d' 'bind /t /kept' 'unmount /t' \"bind /d /$n\" \"unmount /$n\" > ns
        done; cat ns kept/both";
    check("mount one /", commands, "mount one /\nmount two /t d\nbind /t /kept\nunmount /t\ntwo");
}

#[test]
fn a_second_muxfs_rebuilds_the_whole_namespace_from_ns() {
    let ollie = Ollie::start();
    ollie.sh(r#"echo hi > $OLLIE/m/note; cd $OLLIE
        printf '%s\n' "bind -r /m \"/it's \\\$here\"" 'bind /t/idx /toolbox' 'unmount skillfs /' > ns
        cp ns ~/project/saved"#);
    ollie.server("muxfs", &["--ns", "saved", "--listen", "./second", "--mount", "copy"]);
    let look = |dir| ollie.sh(&format!("cd {dir}; find . -printf '%p %m\\n' | sort; cat ns toolbox"));
    let original = look("$OLLIE");
    has(&original, "./it's $here/note 4");
    assert_eq!(look("copy"), original);
    assert_eq!(ollie.sh("find $OLLIE -printf '%i\\n' | sort | uniq -d"), "");
}

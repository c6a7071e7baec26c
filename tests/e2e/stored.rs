//! Stored files, tools and `s/` through the mount: dirfs and toolfs, under the programs that people use on files.

use crate::harness::Ollie;

/// Only toolfs and dirfs, mounted at `$OLLIE`.
fn mounted(ollie: Ollie) -> Ollie {
    ollie.server("toolfs", &[]);
    ollie.server("dirfs", &[]);
    crate::mux::mount(&ollie, "mount -a toolfs /\nmount -a dirfs /\n");
    ollie
}

const GREET: &str = "#!/bin/sh\n# description: Greet.\n# param: who string\n# It is polite.\necho hello $1\n";

#[test]
fn everyday_commands_work_on_stored_files() {
    let shown = mounted(Ollie::new()).sh(r#"
        cd $OLLIE/m
        echo a long first line > note; echo one > note; echo two >> note
        sed -i s/one/1/ note
        touch note empty; touch -d @1000000000 empty
        cp note copy; echo old > target; mv copy target; truncate -s 2 target
        printf '#!/bin/sh\necho ran\n' > run; chmod 750 run; ./run
        mkdir -p d/e; cp -p note d/e; mv d dir; mv dir/e/note ../pl/moved
        cat note target ../pl/moved
        stat -c '%n %s %Y' empty; stat -c '%n %a' run
        rm -r dir; ls -A . | xargs; ls -A ~/.config/ollie/memory | xargs
    "#);
    let names = "empty note run target\n";
    assert_eq!(shown, format!("ran\n1\ntwo\n1\n1\ntwo\nempty 0 1000000000\nrun 750\n{names}{names}"));
}

#[test]
fn a_large_binary_file_is_kept_to_the_byte() {
    mounted(Ollie::new()).sh("
        head -c 5000000 /dev/urandom > blob; cp blob $OLLIE/tmp/
        cmp blob $OLLIE/tmp/blob; cmp blob ~/.local/state/ollie/scratch/blob
    ");
}

#[test]
fn copying_a_file_onto_itself_under_another_name_keeps_it() {
    let ollie = Ollie::start();
    for size in [100, 3_000_000] {
        ollie.sh(&format!("head -c {size} /dev/urandom > blob; mkdir -p ~/.config/ollie/skills/a"));
        for [one, other] in [
            ["$OLLIE/tmp/blob", "~/.local/state/ollie/scratch/blob"],
            ["$OLLIE/sk/a.md", "~/.config/ollie/skills/a/SKILL.md"],
            ["$OLLIE/sk/a.md", "$OLLIE/sk/a/SKILL.md"],
        ] {
            let copied = format!(
                "cp blob {other}; chmod 664 {other}; cp {one} {other}; cmp blob {one}; cp {other} {one}; cmp blob {one}
                stat -c %a {other}"
            );
            assert_eq!(ollie.sh(&copied), "664\n");
        }
    }
}

#[test]
fn a_file_that_is_emptied_is_still_the_one_that_its_reader_and_its_writer_have() {
    let script = "cd $OLLIE/tmp; : > log; exec 3< log; cat <&3; echo one > log; cat <&3
        exec 4>> ~/.local/state/ollie/scratch/log; : > log; echo two >&4; cat log";
    assert_eq!(mounted(Ollie::new()).sh(script), "one\ntwo\n");
}

#[test]
fn writers_that_append_side_by_side_lose_nothing() {
    let shown = mounted(Ollie::new()).sh("
        for writer in a b c; do (for n in $(seq 50); do echo $writer$n >> $OLLIE/m/log; done) & done; wait
        sort -u $OLLIE/m/log | wc -l
    ");
    assert_eq!(shown, "150\n");
}

#[test]
fn looking_at_a_shipped_file_makes_no_copy() {
    let shown = mounted(Ollie::new()).sh("
        vim -u NONE -N -es -c q $OLLIE/p/system.md
        test -w $OLLIE/p/system.md; test -x $OLLIE/t/shell; ls -lR $OLLIE/ > /dev/null
        find ~/.config/ollie -type f
    ");
    assert_eq!(shown, "");
}

#[test]
fn editing_a_shipped_file_makes_a_copy_and_removing_that_brings_it_back() {
    let ollie = mounted(Ollie::new());
    ollie.sh("cp $OLLIE/t/shell shipped; (cat shipped; echo '# mine') > edited");
    for edit in [
        "echo '# mine' >> shell",
        "sed -i '$a# mine' shell",
        "cp ~/project/edited shell",
        "touch shell; cmp shell ~/project/shipped; echo '# mine' >> shell",
        "vim -u NONE -N -es -c 'set backupskip= backupcopy=yes' -c 'normal Go# mine' -c wq shell",
        "vim -u NONE -N -es -c 'set backupskip= backupcopy=no' -c 'normal Go# mine' -c wq shell",
    ] {
        let kept = ollie.sh(&format!(
            "cd $OLLIE/t; {edit}
            cmp shell ~/project/edited; test -x shell; ls -A ~/.config/ollie/tools
            rm shell; cmp shell ~/project/shipped"
        ));
        assert_eq!(kept, "shell\n", "{edit}");
    }
    assert!(ollie.fails("rm $OLLIE/t/shell").contains("Permission denied"));
    assert!(ollie.sh("cat $OLLIE/errors").contains("only your own copy can be removed"));
}

#[test]
fn no_link_leads_out_and_no_fifo_blocks() {
    let ollie = mounted(Ollie::new().file("outside", "mine\n").file(".config/ollie/memory/note", "in\n"));
    ollie.sh("cd ~/.config/ollie/memory; ln -s ~/outside abs; ln -s ../../../outside rel; ln -s ~ home
        ln -s note near; mkfifo fifo");
    assert_eq!(ollie.sh("cd $OLLIE/m; ls | xargs; cat near"), "abs fifo home near note rel\nin\n");
    for command in
        ["cat abs", "cat rel", "cat home/outside", "echo x > abs", "chmod 0 rel", "cat fifo", "echo x > fifo"]
    {
        ollie.fails(&format!("cd $OLLIE/m; {command}"));
    }
    let errors = ollie.sh("cat $OLLIE/errors");
    assert!(errors.contains("led outside") && errors.contains("fifo is not a regular file"), "{errors}");
    assert_eq!(ollie.sh("cd $OLLIE/m; rm abs rel home fifo; cat ~/outside"), "mine\n");
}

#[test]
fn a_script_dropped_into_t_is_a_tool_at_once() {
    let ollie = mounted(Ollie::new().file("project/greet", GREET));
    assert!(ollie.sh("cat $OLLIE/t/idx").contains("## shell\ndescription: Run"));
    let index = ollie.sh("cp greet ~/.config/ollie/tools; cat $OLLIE/t/idx");
    assert!(index.contains("## greet\ndescription: Greet.\nargs: WHO\n\n"), "{index}");
    let shown = ollie.sh("$OLLIE/t/greet you; exec 3<>$OLLIE/tools; echo greet >&3; cat <&3");
    assert_eq!(shown, "hello you\n## greet\ndescription: Greet.\nparam: who string\nIt is polite.\n");
    assert!(ollie.fails("exec 3<>$OLLIE/tools; echo nope >&3; cat <&3").contains("No such file"));
    ollie.fails("mv $OLLIE/t/greet $OLLIE/t/idx");
    assert_eq!(ollie.sh("ls ~/.config/ollie/tools"), "greet\n");
}

#[test]
fn a_faulty_tool_is_reported_and_the_others_load() {
    let ollie = Ollie::new()
        .file(".config/ollie/tools/broken", "#!/bin/sh\n# description: x\n# param: n text\n")
        .file(".config/ollie/tools/inert", "# description: x\n")
        .file(".config/ollie/tools/README", "Not a tool.\n")
        .file(".config/ollie/tools/greet", GREET);
    let ollie = mounted(ollie);
    assert_eq!(ollie.sh("grep -E '^## (broken|inert|README|greet)' $OLLIE/t/idx"), "## greet\n");
    let errors = ollie.sh("cat $OLLIE/errors");
    assert!(errors.contains("t/broken\tline 3: \"text\" is not a type"), "{errors}");
    assert!(errors.contains("t/inert\tit is not executable") && !errors.contains("README"), "{errors}");
}

#[test]
fn the_first_tool_directory_wins_and_takes_the_writes() {
    let ollie = Ollie::new()
        .env("OLLIE_TOOLS_PATH", "~/mine:~/missing:~/team:~/old")
        .file("team/lib/data", "team\n")
        .file("old/lib/data", "old\n")
        .file("old/lib/more", "");
    let shown = mounted(ollie).sh("
        cd $OLLIE/t/lib; ls | xargs; echo mine >> data; cat ~/mine/lib/data ~/team/lib/data; rm data; cat data
    ");
    assert_eq!(shown, "data more\nteam\nmine\nteam\nteam\n");
}

#[test]
fn dirfs_names_what_is_wrong_with_its_arguments() {
    let ollie = Ollie::new().file("project/file", "");
    for (pairs, cause) in [
        ("notes", "expected NAME=DIR, not \"notes\""),
        ("a/b=d", "\"a/b\" cannot be a NAME"),
        ("a=d a=e", "\"a\" is given twice"),
        ("a=file", "project/file: File exists"),
    ] {
        let said = ollie.fails(&format!("dirfs {pairs} --stdio"));
        assert!(said.contains(cause), "{said}");
    }
    assert_eq!(ollie.sh("ls"), "file\n");
}

#[test]
fn s_is_the_sessions_with_scripts() {
    let shown = Ollie::start().sh(r#"
        cd $OLLIE/s
        echo name=a > new; echo name=b > new; mv a c; ls | xargs; ./ls | cut -f 1,2
        rm -r b; ls ../session | xargs
    "#);
    assert_eq!(shown, "b c cleanup idx kill ls new\nc\tidle\nb\tidle\nc idx new\n");
}

#[test]
fn the_scripts_find_their_own_mount_and_take_odd_names() {
    let ollie = Ollie::start();
    for name in ["two words", "*", "$(touch x)", "spared"] {
        ollie.sh(&format!("echo {} > $OLLIE/s/new", crate::harness::quote(&format!("name={name}"))));
    }
    ollie.sh("ln -s $OLLIE/s/kill end; OLLIE=/nowhere ./end '*' 'two words/'; mkdir $OLLIE/m/d");
    for id in ["absent", "''", "..", "new", "../m/d"] {
        assert!(ollie.fails(&format!("$OLLIE/s/kill {id}")).contains("there is no session"), "{id}");
    }
    assert!(ollie.fails("$OLLIE/s/kill").contains("usage"));
    assert_eq!(ollie.sh("$OLLIE/s/cleanup; $OLLIE/s/cleanup; $OLLIE/s/ls; ls"), "$(touch x)\nspared\nend\n");
}

#[test]
fn cleanup_spares_a_busy_session() {
    let ollie = crate::session::start();
    ollie.session("name=resting");
    ollie.model.script([crate::session::shell("sleep 600")]);
    ollie.sh("echo go > $S/prompt");
    ollie.until("grep calling $S/state");
    assert_eq!(ollie.sh("$OLLIE/s/cleanup; $OLLIE/s/ls | cut -f 1"), "resting\ns\n");
}

#[test]
fn the_namespace_comes_up_with_sessionfs_down() {
    let ollie = Ollie::new();
    ollie.server("dirfs", &[]);
    let mount = ollie.settings().mount_dir();
    ollie.server("muxfs", &["--mount", mount.to_str().unwrap()]);
    assert_eq!(ollie.sh("ls $OLLIE/s | xargs"), "cleanup kill ls\n");
    ollie.fails("$OLLIE/s/cleanup");
    ollie.server("sessionfs", &[]);
    ollie.until("test -e $OLLIE/s/new");
}

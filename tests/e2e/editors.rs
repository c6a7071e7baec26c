//! Real editors, and the commands that replace files as they do, on the mount.

use crate::harness::Ollie;
use crate::model::say;
use crate::session::start;

const VIM: &str = "vim -u NONE -N -es -c 'set backupskip= writebackup swapfile updatecount=1'";

#[test]
fn every_way_to_save_works_on_every_kind_of_stored_file() {
    let ollie = start();
    let vim = |copy| format!("{VIM} -c 'set backupcopy={copy}' -c 'normal Gotwo' -c wq $F");
    let emacs = r#"emacs -Q --batch $F --eval '(progn (goto-char (point-max)) (insert "two\n") (save-buffer))'
        rm -f $F~"#;
    let edits = [
        "echo two >> $F",
        "sed -i '$atwo' $F",
        "touch $F; test -w $F; echo two >> $F",
        "cp ~/both $F",
        "cp ~/both $F.new; mv $F.new $F",
        &vim("yes"),
        &vim("no"),
        &vim("auto"),
        emacs,
    ];
    ollie.sh(r"printf 'one\ntwo\n' > ~/both");
    for (dir, file) in [("m", "note"), ("sk", "note.md"), ("session/s", "plan")] {
        let enter = format!("cd $OLLIE/{dir}; F={file}");
        let names = ollie.sh(&format!("{enter}; echo one > $F; ls -A"));
        for edit in edits {
            let shown = ollie.sh(&format!("{enter}; echo one > $F; {edit}; cat $F; ls -A"));
            assert_eq!(shown, format!("one\ntwo\n{names}"), "{dir}/{file}: {edit}");
        }
        assert_eq!(ollie.sh(&format!("{enter}; echo 'echo ran' > $F; chmod +x $F; ./$F")), "ran\n");
    }
    assert_eq!(ollie.sh("cd ~/.config/ollie/skills; find . -type f"), "./note/SKILL.md\n");
}

#[test]
fn mv_from_another_directory_replaces_a_file_or_keeps_its_source() {
    let ollie = start();
    for from in ["~/moved", "$OLLIE/tmp/moved"] {
        for to in ["$OLLIE/m/note", "$OLLIE/sk/note.md"] {
            let shown = ollie.sh(&format!("echo old > {to}; echo new > {from}; mv {from} {to}; cat {to}"));
            assert_eq!(shown, "new\n");
        }
        // mv needs the name to be free for a moment, and these never are.
        for to in ["$S/plan", "$OLLIE/p/system.md"] {
            ollie.fails(&format!("echo new > {from}; mv {from} {to}"));
            assert_eq!(ollie.sh(&format!("cp {from} {to}; cat {to}")), "new\n");
        }
    }
}

#[test]
fn a_draft_of_the_plan_cannot_be_moved_out_of_sight() {
    let ollie = start();
    ollie.sh("echo draft > $S/plan.new");
    ollie.fails("mv $S/plan.new $S/prompt");
    ollie.fails("mv $S/plan.new $S/notes");
    assert_eq!(ollie.sh("cat $S/plan.new"), "draft\n");
}

/// Batch mode turns fsync off, so this puts back what an interactive Emacs does.
const LIFE: &str = r#"
(setq write-region-inhibit-fsync nil create-lockfiles t default-directory (substitute-in-file-name "$OLLIE/session/"))
(defun slurp (file) (with-temp-buffer (insert-file-contents file) (buffer-string)))
(defun sessions () (princ (format "%s\n" (directory-files "." nil "\\`[^.]"))))

(write-region "name=first\ncwd=~/project\n" nil "new")
(sessions)
(write-region "héllo" nil "first/prompt")
(princ (slurp "first/reply"))
(rename-file "first" "second")
(write-region "again" nil "second/prompt" 'append)
(princ (slurp "second/reply"))
(princ (slurp "second/state"))
(princ (slurp "second/chat"))
(sessions)
(delete-directory "second" 'recursive)
(sessions)
"#;

#[test]
fn emacs_creates_prompts_reads_renames_and_deletes_a_session() {
    let ollie = Ollie::new().file("project/life.el", LIFE).up();
    ollie.model.script([say("One."), say("Two.")]);
    let output = ollie.spawn("emacs -Q --batch -l life.el").wait();
    let chat = "user: héllo\nassistant: One.\nuser: again\nassistant: Two.\n";
    let shown = format!("(first idx new)\nOne.\nTwo.\nidle\n{chat}(idx new second)\n(idx new)\n");
    assert_eq!((output.code, output.stderr, output.stdout), (0, String::new(), shown));
    // Emacs does without a lock that it may not make. Nothing else was refused.
    assert_eq!(ollie.sh("sed '/[.]#/d' $OLLIE/errors"), "");
}

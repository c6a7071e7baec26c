//! What a session leaves behind.

use super::{result_of, shell, start};
use crate::harness::Ollie;
use crate::model::say;

#[test]
fn run_leaves_no_tmpdir_even_if_ollie_stops_at_once() {
    let ollie = Ollie::start();
    ollie.model.script([shell("touch $TMPDIR/scratch"), say("done")]);
    assert_eq!(ollie.sh("ollie run hi; olliesrv stop; ls ~/.local/state/ollie/tmp"), "done\n");
}

#[test]
fn a_work_directory_goes_with_its_session_unless_it_holds_files_or_a_fork() {
    let ollie = Ollie::start();
    let count = || ollie.sh("ls ~/.local/share/ollie/work | wc -l");
    ollie.sh("cd $OLLIE/session; for name in empty used shared; do echo name=$name > new; done
        touch $(cat used/cwd)/file; echo fork copy > shared/ctl; rmdir empty used shared");
    assert_eq!(count(), "2\n");
    ollie.sh("rmdir $OLLIE/session/copy");
    assert_eq!(count(), "1\n");

    ollie.sh("echo restore=empty name=s > $OLLIE/session/new");
    assert_eq!(result_of(&ollie, shell("touch made; ls")), "made\n");
}

#[test]
fn a_huge_plan_is_not_read_whole() {
    let ollie = start();
    result_of(&ollie, shell("seq 3000"));
    ollie.model.respond(|_| say("the gist"));
    ollie.sh("echo start > $S/plan; truncate -s 300M $S/plan; echo compact > $S/ctl; cat $S/reply");
    super::has(&super::context(&ollie)[0], "bytes left out");
    let peak = ollie.sh(&format!("awk '/VmHWM/ {{ print $2 }}' /proc/{}/status", ollie.pid("sessionfs")));
    assert!(peak.trim().parse::<u64>().unwrap() < 100_000, "{peak} KB");
}

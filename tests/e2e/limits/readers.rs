//! Readers that never read.

use ninep::wire::Message;

use super::peer::Peer;
use super::under_a_cap;
use crate::harness::Ollie;
use crate::model::{pieces, say};

/// Has `s` say 2 MB, and then forget it.
fn long_turn(ollie: &Ollie) {
    ollie.model.script([pieces(vec!["x".repeat(1 << 16); 32])]);
    assert_eq!(ollie.sh("echo talk > $S/prompt; cat $S/reply | wc -c; echo clear > $S/ctl"), "2097153\n");
}

#[test]
fn a_9p_client_that_asks_for_gigabytes_and_reads_none_holds_up_nobody() {
    under_a_cap(|ollie| {
        long_turn(ollie);
        let stalled = ["ollie", "sessionfs"].map(|server| {
            let mut peer = Peer::attach(ollie, server);
            peer.open(1, "session/s/chat");
            peer.open(2, "session/s/events");
            peer.send((0..2000).map(|tag| Message::Tread { fid: 1 + tag % 2, offset: 0, count: 1 << 20 }));
            peer
        });
        long_turn(ollie);
        for mut peer in stalled {
            assert!(matches!(peer.receive(), Some(Message::Rread { data }) if data.len() == 1 << 20));
        }
    });
}

#[test]
fn readers_of_the_mount_that_stall_hold_up_nobody_and_miss_nothing() {
    under_a_cap(|ollie| {
        // Between them they fall behind by more than a server may hold.
        let stalled = ollie.spawn(
            "for i in $(seq 100); do exec {idle}< $S/events; done
            echo open; $S/tail | { until test -e go; do sleep 0.01; done; sed '/assistant: the end/q' > seen; touch done; }",
        );
        stalled.shows("open");
        long_turn(ollie);
        ollie.model.script([say("the end")]);
        assert_eq!(ollie.turn("s", "finish"), "the end");
        ollie.until("touch go; test -e done");
        ollie.sh("cmp seen $S/chat");
    });
}

//! What reads and writes of each kind of file do.

use ollie_ninep::wire::Message::*;

use crate::peer::*;
use crate::sample::Server;

#[tokio::test]
async fn a_status_has_a_true_size_and_one_snapshot_per_read_from_the_start() {
    let (server, sample) = Server::sample();
    *sample.taken.lock() = vec!["before".into()];
    let mut peer = Peer::attach(&server).await;
    let fid = peer.open("taken", READ).await;
    assert!(matches!(peer.call(Tstat { fid }).await, Rstat { entry, .. } if entry.length == 6));
    assert_eq!(peer.call(Tread { fid, offset: 0, count: 2 }).await, data("be"));
    *sample.taken.lock() = vec!["after".into()];
    assert_eq!(peer.call(Tread { fid, offset: 2, count: 99 }).await, data("fore"));
    assert_eq!(peer.call(Tread { fid, offset: u64::MAX, count: u32::MAX }).await, data(""));
    assert_eq!(peer.call(read(fid)).await, data("after"));
}

#[tokio::test]
async fn a_log_is_seekable_and_its_end_does_not_block() {
    let (server, sample) = Server::sample();
    std::fs::write(&sample.log, "one").unwrap();
    let mut peer = Peer::attach(&server).await;
    let fid = peer.open("log", READ).await;
    assert_eq!(peer.call(Tread { fid, offset: 3, count: 99 }).await, data(""));
    std::fs::write(&sample.log, "one two").unwrap();
    assert_eq!(peer.call(Tread { fid, offset: 3, count: 99 }).await, data(" two"));
    assert_eq!(peer.call(Tread { fid, offset: u64::MAX, count: 99 }).await, data(""));
}

#[tokio::test]
async fn a_refused_command_poisons_its_open_and_no_other() {
    let (server, sample) = Server::sample();
    let mut peer = Peer::attach(&server).await;
    let poisoned = peer.open("ctl", WRITE).await;
    let other = peer.open("ctl", WRITE).await;
    peer.put(poisoned, "# why\r\n\r\n first \r\n").await;
    assert_eq!(peer.call(write(poisoned, "bad")).await, error("invalid: that is bad"));
    assert_eq!(peer.call(write(poisoned, "lost")).await, error("invalid: that is bad"));
    peer.put(other, "second").await;
    assert_eq!(*sample.taken.lock(), ["first", "second"]);
}

#[tokio::test]
async fn a_message_is_everything_up_to_the_close_and_a_blank_one_is_nothing() {
    let (server, sample) = Server::sample();
    for server in [&server.relay(), &server] {
        let mut peer = Peer::attach(server).await;
        let fid = peer.open("inbox", WRITE).await;
        let blank = peer.open("inbox", WRITE).await;
        peer.put(fid, "one\n").await;
        peer.put(blank, " \n").await;
        peer.put(fid, "two\n").await;
        assert!(sample.taken.lock().is_empty());
        assert_eq!(peer.call(Tclunk { fid: blank }).await, Rclunk {});
        assert_eq!(peer.call(Tclunk { fid }).await, Rclunk {});
        assert_eq!(std::mem::take(&mut *sample.taken.lock()), ["one\ntwo"]);
    }
}

#[tokio::test]
async fn no_part_of_a_message_past_its_limit_is_delivered() {
    let (server, sample) = Server::sample();
    let mut peer = Peer::attach(&server).await;
    let fid = peer.open("inbox", WRITE).await;
    peer.put(fid, "0123456789").await;
    for text in ["0123456789", "end"] {
        assert_eq!(peer.call(write(fid, text)).await, error("too large: the limit is 16 bytes"));
    }
    assert_eq!(peer.call(Tclunk { fid }).await, Rclunk {});
    assert!(sample.taken.lock().is_empty());
}

#[tokio::test]
async fn a_stat_waits_for_a_message_whose_close_is_late() {
    let (server, _) = Server::sample();
    let mut peer = Peer::attach(&server).await;
    let taken = peer.open("taken", READ).await;
    let inbox = peer.open("inbox", WRITE).await;
    peer.put(inbox, "late").await;
    peer.send(1, Tstat { fid: taken }).await;
    assert_eq!(peer.call(Tclunk { fid: inbox }).await, Rclunk {});
    assert!(matches!(peer.receive().await, Some((1, Rstat { entry, .. })) if entry.length == 4));
}

#[tokio::test]
async fn each_open_of_a_request_file_has_its_own_queries() {
    let (server, _) = Server::sample();
    let mut peer = Peer::attach(&server).await;
    let fid = peer.open("shout", BOTH).await;
    let other = peer.open("shout", BOTH).await;
    peer.put(fid, "one ").await;
    peer.put(other, "other").await;
    peer.put(fid, "query").await;
    assert_eq!(peer.call(Tread { fid, offset: 9, count: 99 }).await, data("ONE QUERY"));
    assert_eq!(peer.call(read(fid)).await, data(""));
    peer.put(fid, "next").await;
    assert_eq!(peer.call(read(fid)).await, data("NEXT"));
    assert_eq!(peer.call(read(other)).await, data("OTHER"));
}

#[tokio::test]
async fn an_answer_streams_to_a_shell_that_writes_first() {
    let (server, sample) = Server::sample();
    let mut peer = Peer::attach(&server).await;
    let fid = peer.open("two", BOTH).await;
    peer.put(fid, "go").await;
    for piece in ["a", "b"] {
        sample.feed(piece);
        assert_eq!(peer.call(read(fid)).await, data(piece));
    }
    assert_eq!(peer.call(read(fid)).await, data(""));
}

#[tokio::test]
async fn an_answer_comes_whole_to_9p_rdwr_which_reads_first() {
    let (server, sample) = Server::sample();
    let mut peer = Peer::attach(&server).await;
    let fid = peer.open("two", BOTH).await;
    assert_eq!(peer.call(read(fid)).await, data(""));
    for _ in 0..2 {
        peer.put(fid, "go").await;
        sample.feed("a");
        peer.send(1, read(fid)).await;
        assert!(matches!(peer.call(Tstat { fid: ROOT }).await, Rstat { .. }));
        sample.feed("b");
        assert_eq!(peer.receive().await, Some((1, data("ab"))));
    }
}

#[tokio::test]
async fn a_message_whose_writer_hangs_up_is_handed_over_as_abandoned() {
    let (server, sample) = Server::sample();
    for server in [&server.relay(), &server] {
        let mut peer = Peer::attach(server).await;
        let fid = peer.open("inbox", WRITE).await;
        peer.put(fid, "half").await;
        drop(peer);
        let handed = async {
            while sample.abandoned.lock().is_empty() {
                tokio::time::sleep(std::time::Duration::from_millis(1)).await;
            }
        };
        tokio::time::timeout(crate::sample::PATIENCE, handed).await.unwrap();
        assert_eq!(std::mem::take(&mut *sample.abandoned.lock()), ["half"]);
        assert!(sample.taken.lock().is_empty());
    }
}

/// Linux's v9fs looks the whole text up in a table, and gives "Unknown error 526" for any other.
#[tokio::test]
async fn plain_9p2000_gets_the_exact_words_of_an_errno() {
    let (server, _) = Server::sample();
    let mut peer = Peer::attach_plain(&server).await;
    let missing = Twalk { fid: ROOT, newfid: 50, names: vec!["missing".into()] };
    assert_eq!(peer.call(missing).await, error("No such file or directory"));
    let ctl = peer.open("ctl", WRITE).await;
    assert_eq!(peer.call(write(ctl, "bad")).await, error("Invalid argument"));
    let inbox = peer.open("inbox", WRITE).await;
    assert_eq!(peer.call(write(inbox, "more than sixteen bytes")).await, error("File too large"));
}

//! The client, against the server.

use futures_util::future::try_join_all;
use futures_util::{FutureExt, poll};
use ollie_ninep::{Access, Error, Files, Link};

use crate::sample::{Server, held_by};

#[tokio::test]
async fn calls_in_flight_together_each_get_their_own_answer_and_leave_no_fid() {
    let (server, sample) = Server::sample();
    let root = server.client();
    let idle = std::sync::Arc::strong_count(&sample);
    let answers = try_join_all((0..500).map(|n| root.ask("shout", format!("q{n}")))).await.unwrap();
    assert_eq!(answers, (0..500).map(|n| format!("Q{n}")).collect::<Vec<_>>());
    held_by(&sample, idle).await;
}

#[tokio::test]
async fn more_than_one_message_holds_goes_there_and_back() {
    let (server, _) = Server::sample();
    let answer = server.client().ask("shout", "a内".repeat(800_000)).await.unwrap();
    assert!(answer == "A内".repeat(800_000));
}

#[tokio::test]
async fn a_refusal_keeps_its_errno_and_its_words_through_a_relay() {
    let (server, _) = Server::sample();
    let relay = server.relay();
    assert_eq!(relay.client().write("ctl", "bad").await, Err(Error::invalid("that is bad")));
    assert_eq!(relay.client().write("taken", "x").await, Err(Error::denied("taken is read-only")));
    assert_eq!(relay.client().read("nope").await, Err(Error::not_found("nope")));
}

#[tokio::test]
async fn a_reply_that_crosses_its_flush_goes_to_the_next_read() {
    let (server, sample) = Server::sample();
    let feed = server.client().open_at("feed", Access::READ).await.unwrap();
    sample.feed("crossed");
    assert!(feed.read(0, 99).now_or_never().is_none());
    assert_eq!(feed.read(0, 5).await.unwrap(), "cross");
    assert_eq!(feed.read(0, 99).await.unwrap(), "ed");
}

#[tokio::test]
async fn after_a_restart_open_files_fail_and_walked_ones_heal() {
    let (server, _) = Server::sample();
    let root = server.client();
    let file = root.at(".unlisted").await.unwrap();
    let feed = root.open_at("feed", Access::READ).await.unwrap();
    let mut blocked = feed.read(0, 99);
    assert!(poll!(&mut blocked).is_pending());
    let _server = server.restart().await;
    assert_eq!(blocked.await.unwrap_err().errno, libc::ENOTCONN);
    assert_eq!(file.read("").await.unwrap(), "here");
    assert_eq!(root.ask("shout", "again").await.unwrap(), "AGAIN");
}

#[tokio::test]
async fn a_server_that_is_not_there_is_named() {
    let scratch = tempfile::tempdir().unwrap();
    let socket = scratch.path().join("absent");
    let error = Link::unix(&socket).attach("tester", "").read("taken").await.unwrap_err().to_string();
    assert!(error.starts_with(&format!("not connected: cannot reach {}", socket.display())), "{error}");
}

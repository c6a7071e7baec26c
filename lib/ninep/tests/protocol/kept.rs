//! How many requests the client needs, and what it does when a file that it kept open has gone.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt};
use ollie_ninep::{Error, Files, Kept, Link, NodeRef, Transport};
use tokio::net::UnixStream;
use tokio_util::io::InspectReader;

use crate::sample::{Server, held_by};

/// A client, and the number of requests that have reached the server from it.
fn counted(server: &Server) -> (NodeRef, Arc<AtomicUsize>) {
    let count = Arc::new(AtomicUsize::new(0));
    let (socket, counter) = (server.socket.clone(), count.clone());
    let dial = move || {
        let (socket, counter) = (socket.clone(), counter.clone());
        async move {
            let (input, mut output) = UnixStream::connect(socket).await?.into_split();
            let (near, far) = tokio::io::duplex(1 << 16);
            let mut unread = Vec::new();
            let mut requests = InspectReader::new(far, move |bytes| {
                unread.extend(bytes);
                while let Some(size) = unread.first_chunk().map(|size| u32::from_le_bytes(*size) as usize)
                    && size <= unread.len()
                {
                    unread.drain(..size);
                    counter.fetch_add(1, SeqCst);
                }
            });
            tokio::spawn(async move { tokio::io::copy(&mut requests, &mut output).await });
            Ok::<Transport, _>((Box::new(input), Box::new(near)))
        }
    };
    (Link::new("counted", dial).attach("tester", ""), count)
}

#[tokio::test]
async fn a_kept_status_takes_one_request_and_a_kept_query_two() {
    let (server, sample) = Server::sample();
    let relay = server.relay();
    for server in [&server, &relay] {
        let (root, count) = counted(server);
        let kept = Kept::new(root);
        for round in 0..3 {
            count.store(0, SeqCst);
            *sample.taken.lock() = vec![format!("s{round}")];
            assert_eq!(kept.read("taken").await.unwrap(), format!("s{round}"));
            assert_eq!(kept.ask("shout", format!("q{round}")).await.unwrap(), format!("Q{round}"));
            assert!(round == 0 || count.load(SeqCst) == 3, "{count:?}");
        }
    }
}

#[tokio::test]
async fn an_answer_of_any_length_is_whole_and_leaves_nothing_for_the_next() {
    let (server, _) = Server::sample();
    let kept = Kept::new(server.client());
    for length in [1, 0, 488, 512, 513, (1 << 20) - 1, 1 << 20, (1 << 20) + 1, 3 << 20, 2] {
        assert!(kept.ask("shout", "a".repeat(length)).await.unwrap() == "A".repeat(length), "{length}");
    }
}

#[tokio::test]
async fn a_server_that_takes_one_query_for_each_open_gets_a_new_open() {
    let (server, _) = Server::sample();
    let kept = Kept::new(server.client());
    for query in ["first", "second"] {
        assert_eq!(kept.ask(".single", query).await.unwrap(), query);
    }
}

#[tokio::test]
async fn kept_files_are_opened_again_after_a_restart() {
    let (mut server, _) = Server::sample();
    let kept = Kept::new(server.client());
    for _ in 0..3 {
        assert_eq!(kept.read(".unlisted").await.unwrap(), "here");
        assert_eq!(kept.ask("shout", "again").await.unwrap(), "AGAIN");
        server = server.restart().await;
    }
}

#[tokio::test]
async fn a_streamed_answer_is_kept_at_its_last_piece_and_cancelled_before_it() {
    let (server, sample) = Server::sample();
    let (root, count) = counted(&server);
    let kept = Kept::new(root);
    kept.root().stat().await.unwrap();
    let idle = Arc::strong_count(&sample);
    let ask = || kept.request("two", "go", |piece| piece.ends_with(b"."));
    for round in 0..2 {
        count.store(0, SeqCst);
        sample.feed("a");
        let mut answer = ask().await.unwrap();
        assert_eq!(answer.try_next().await.unwrap().unwrap(), "a");
        sample.feed("b.");
        assert_eq!(answer.try_next().await.unwrap().unwrap(), "b.");
        assert!(answer.next().await.is_none());
        assert!(round == 0 || count.load(SeqCst) == 3, "{count:?}");
    }
    sample.feed("a");
    let mut answer = ask().await.unwrap();
    answer.try_next().await.unwrap();
    drop(answer);
    held_by(&sample, idle).await;
}

#[tokio::test]
async fn only_so_many_files_stay_open() {
    let (server, _) = Server::sample();
    let (root, count) = counted(&server);
    let kept = Kept::new(root);
    let burst = || try_join_all((0..100).map(|_| kept.read(".unlisted")));
    burst().await.unwrap();
    kept.root().stat().await.unwrap();
    count.store(0, SeqCst);
    burst().await.unwrap();
    assert!(count.load(SeqCst) >= 100 + 36 * 2, "{count:?}");
}

#[tokio::test]
async fn a_path_is_walked_in_one_request_and_a_failure_keeps_its_cause() {
    let (server, _) = Server::sample();
    let (root, count) = counted(&server);
    root.stat().await.unwrap();
    count.store(0, SeqCst);
    let file = root.at(".self/.self/.unlisted").await.unwrap();
    assert_eq!(count.load(SeqCst), 1);
    for _ in 0..2 {
        assert_eq!(file.read("").await.unwrap(), "here");
    }
    assert_eq!(root.read(&(".self/".repeat(40) + ".unlisted")).await.unwrap(), "here");
    assert_eq!(root.read(".self/.self/nope/x").await, Err(Error::not_found("nope")));
}

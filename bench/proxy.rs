//! A download from inside the sandbox.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::time::Duration;
use std::{fs, thread};

use crate::figure::{Figure, race};
use crate::rig::{Rig, turn};

const MEGABYTES: usize = 500;

fn serve() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        let megabyte = vec![b'x'; 1_000_000];
        for mut socket in listener.incoming().flatten() {
            BufReader::new(&socket).lines().map_while(Result::ok).find(String::is_empty);
            write!(
                socket,
                "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {MEGABYTES}000000\r\n\r\n"
            )
            .unwrap();
            (0..MEGABYTES).for_each(|_| socket.write_all(&megabyte).unwrap());
        }
    });
    port
}

pub fn download() -> Vec<Figure> {
    let rig = Rig::start();
    let port = serve();
    let curl =
        format!("curl -sf -o /dev/null -w '%{{size_download}} %{{time_total}}' http://127.0.0.1:{port}/");
    let taken = |said: String| {
        Duration::from_secs_f64(
            said.strip_prefix(&format!("{MEGABYTES}000000 ")).expect(&said).trim().parse().unwrap(),
        )
    };
    let session = rig.new_session("checkpoints=off");
    fs::write(session.join("grants"), format!("host 127.0.0.1:{port}")).unwrap();
    // A tunnel, as for HTTPS.
    rig.call_shell(&format!("{curl} --noproxy '' --proxytunnel"));
    let times = race(7, 1, || taken(turn(&session, "Fetch it.")), || taken(rig.sh(&curl)));
    vec![Figure::of_times("500 MB through the proxy", "a direct connection", times, Some(1.5))]
}

//! The proxy that ollie is started with. It stands for every host too, and serves them all from `~/www`.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use parking_lot::Mutex;

use crate::harness::Ollie;
use crate::model::Request;
use crate::model::http::Connection;

pub const PASSWORD: &str = "made-up-pa55";

#[derive(Clone, Default)]
pub struct Internet {
    pub port: u16,
    pub requests: Arc<Mutex<Vec<Request>>>,
}

impl Internet {
    pub fn behind(ollie: Ollie) -> (Ollie, Self) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let internet = Self { port: listener.local_addr().unwrap().port(), ..Self::default() };
        let url = format!("http://me:{PASSWORD}@127.0.0.1:{}", internet.port);
        let root = ollie.home.join("www");
        let served = internet.clone();
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let served = served.clone();
                let root = root.clone();
                std::thread::spawn(move || served.converse(socket, &root));
            }
        });
        (ollie.env("HTTP_PROXY", &url).env("HTTPS_PROXY", &url).file("www/hello", "hello\n"), internet)
    }

    /// The same as a SOCKS5 proxy that wants a login. Gives each `HOST:PORT` that it is asked for.
    pub fn behind_socks(ollie: Ollie) -> (Ollie, Self, Arc<Mutex<Vec<String>>>) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let internet = Self { port: listener.local_addr().unwrap().port(), ..Self::default() };
        let url = format!("socks5://me:{PASSWORD}@127.0.0.1:{}", internet.port);
        let root = ollie.home.join("www");
        let asked = Arc::new(Mutex::new(Vec::new()));
        let served = internet.clone();
        let noted = asked.clone();
        std::thread::spawn(move || {
            for mut socket in listener.incoming().flatten() {
                noted.lock().push(socks_handshake(&mut socket).unwrap());
                let served = served.clone();
                let root = root.clone();
                std::thread::spawn(move || served.converse(socket, &root));
            }
        });
        (ollie.env("ALL_PROXY", &url).file("www/hello", "hello\n"), internet, asked)
    }

    /// What each request was for.
    pub fn targets(&self) -> Vec<String> {
        self.requests.lock().iter().map(|request| request.path.clone()).collect()
    }

    fn converse(&self, socket: TcpStream, root: &Path) -> io::Result<()> {
        let mut connection = Connection::new(socket)?;
        loop {
            let request = connection.request()?;
            let target = request.path.trim_start_matches("http://").to_owned();
            self.requests.lock().push(request);
            let Some((_, path)) = target.split('?').next().and_then(|it| it.split_once('/')) else {
                connection.send(b"HTTP/1.1 200 Tunnel\r\n\r\n")?;
                continue;
            };
            let file = if path.ends_with('/') { format!("{path}index.html") } else { path.into() };
            let kind = if file.ends_with(".html") { "text/html" } else { "text/plain" };
            let (status, body) = fs::read(root.join(file)).map_or((404, Vec::new()), |body| (200, body));
            let head = format!(
                "HTTP/1.1 {status} \r\ncontent-type: {kind}\r\ncontent-length: {}\r\n\r\n",
                body.len()
            );
            connection.send(&[head.as_bytes(), &body].concat())?;
        }
    }
}

fn socks_handshake(socket: &mut TcpStream) -> io::Result<String> {
    let mut expect = |wanted: &[u8], answer: &[u8]| {
        let mut got = vec![0; wanted.len()];
        socket.read_exact(&mut got)?;
        assert_eq!(got, wanted);
        socket.write_all(answer)
    };
    expect(&[5, 1, 2], &[5, 2])?;
    expect(&[b"\x01\x02me", &[PASSWORD.len() as u8][..], PASSWORD.as_bytes()].concat(), &[1, 0])?;
    expect(&[5, 1, 0, 3], &[])?;
    let mut length = [0];
    socket.read_exact(&mut length)?;
    let mut name = vec![0; length[0].into()];
    socket.read_exact(&mut name)?;
    let mut port = [0; 2];
    socket.read_exact(&mut port)?;
    socket.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
    Ok(format!("{}:{}", String::from_utf8_lossy(&name), u16::from_be_bytes(port)))
}

//! Git over ssh. `ollie-tool ssh` names a repository and a service, and elevated runs the user's ssh for it. netfs
//! stands between them, to check the grant and to hold a push back until it is approved.

use std::io::{self, Read};
use std::sync::Arc;

use changes::{Change, Push};
use hyper::body::Incoming;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use job::{Frame, Ssh};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use rights::{Grant, Host, Login};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::runtime::Handle;

use crate::access::{Access, not_granted};
use crate::body::{self, Body};
use crate::state::State;

const USUAL_PORT: u16 = 22;
const MAX_REQUEST: u64 = 8 << 10;
const CHUNK: usize = 64 << 10;
/// A grant spells a path as a URL does.
const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'%');

trait Input: AsyncRead + Send + Unpin + 'static {}
impl<T: AsyncRead + Send + Unpin + 'static> Input for T {}

/// Takes the connection over. The command then sends an [`Ssh`] as a line of JSON, and after it ssh's input. It is
/// sent a job's frames. `lifeline` is held until the end.
pub fn accept(
    request: Request<Incoming>,
    state: Arc<State>,
    lifeline: impl Send + 'static,
) -> Response<Body> {
    tokio::spawn(async move {
        let _lifeline = lifeline;
        let Ok(client) = hyper::upgrade::on(request).await else { return };
        let (input, mut output) = tokio::io::split(TokioIo::new(client));
        if let Err(cause) = serve(&state.access, input, &mut output).await {
            // A command that has gone needs no answer.
            output.write_all(&Frame::Error(&cause).encode()).await.ok();
        }
    });
    let mut response = Response::new(body::whole(""));
    *response.status_mut() = StatusCode::SWITCHING_PROTOCOLS;
    response
}

async fn serve(
    access: &Access,
    input: impl Input,
    output: &mut (impl AsyncWrite + Unpin),
) -> Result<(), String> {
    let (mut input, mut line) = (BufReader::with_capacity(CHUNK, input), String::new());
    (&mut input).take(MAX_REQUEST).read_line(&mut line).await.map_err(words)?;
    let ssh: Ssh = serde_json::from_str(&line).map_err(words)?;
    let login = login_for(&ssh)?;
    let grant = Grant::Login(login.clone());
    access.require(&grant).await?;
    let is_push = ssh.is_push;
    let (mut from_ssh, mut to_ssh) = tokio::io::split(job::login::ssh(io::stdin(), ssh).await?.0);
    let send = async {
        let approved: Box<dyn Input> =
            if is_push { approved_push(access, &login, input).await? } else { Box::new(input) };
        // If either side fails, ssh's input ends, and its frames say how it took that.
        tokio::io::copy_buf(&mut BufReader::with_capacity(CHUNK, approved), &mut to_ssh).await.ok();
        to_ssh.shutdown().await.ok();
        std::future::pending().await
    };
    tokio::select! {
        refused = send => refused,
        copied = tokio::io::copy(&mut from_ssh, output) => copied.map(drop).map_err(words),
        () = access.until(|grants| !grant.is_covered(grants)) => Err(not_granted(&grant)),
    }
}

fn login_for(ssh: &Ssh) -> Result<Login, String> {
    let path = utf8_percent_encode(&ssh.path, ESCAPED).to_string();
    let login = Login::wanted(&ssh.host, ssh.port.unwrap_or(USUAL_PORT), &path)?;
    login.host().address().map_or(Ok(()), Host::check_address)?;
    if login.path().is_empty() { Err("the address names no repository".into()) } else { Ok(login) }
}

/// Reads the start of a push, and once the push is approved, returns all that the server may be sent.
async fn approved_push(access: &Access, login: &Login, input: impl Input) -> Result<Box<dyn Input>, String> {
    let mut recorder = Recorder { input, runtime: Handle::current(), seen: Vec::new() };
    let read = move || (Push::read(io::BufReader::with_capacity(CHUNK, &mut recorder)), recorder);
    let (push, Recorder { input, seen, .. }) = tokio::task::spawn_blocking(read).await.map_err(words)?;
    // Git has given up, and says why itself.
    if seen.is_empty() {
        return Ok(Box::new(tokio::io::empty()));
    }
    let push = push.map_err(|cause| format!("ollie cannot read this push, so it is not sent: {cause}"))?;
    let Some(Change { words, forward }) = push.change(&login.host().to_string(), login.path()) else {
        return Ok(Box::new(&b"0000"[..]));
    };
    access.confirm(login, words, &forward.map(|forward| forward.branches).unwrap_or_default()).await?;
    Ok(Box::new(AsyncReadExt::chain(io::Cursor::new(seen), input)))
}

/// Lets a thread that may block read from a connection, and keeps what it has read.
struct Recorder<R> {
    input: R,
    runtime: Handle,
    seen: Vec<u8>,
}

impl<R: Input> Read for Recorder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.runtime.block_on(self.input.read(buffer))?;
        self.seen.extend(&buffer[..count]);
        Ok(count)
    }
}

fn words(error: impl ToString) -> String {
    error.to_string()
}

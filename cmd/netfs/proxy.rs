//! The proxy itself: it forwards HTTP and CONNECT to the hosts that are allowed.

use std::convert::Infallible;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use http_body_util::Either;
use hyper::body::Incoming;
use hyper::client::conn::http1::handshake;
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::upgrade::Upgraded;
use hyper::{Method, Request, Response, StatusCode, Uri};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::SocksV5;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use rights::Host;
use tokio::io::{AsyncRead, AsyncWrite, copy_bidirectional_with_sizes};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;
use tower_service::Service;

use crate::destination::{Refusal, failed, forbidden, leads_home, reachable, target};
use crate::hosts::Hosts;

const CONNECTING: Duration = Duration::from_secs(20);
const SOCKS_PORT: u16 = 1080;
const BUFFER: usize = 256 << 10;
/// These concern one hop, and so does whatever `Connection` names.
const HOP_HEADERS: [&str; 7] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "upgrade",
];

/// The proxies that ollie was started with.
static UPSTREAM: LazyLock<Matcher> = LazyLock::new(Matcher::from_env);

type Body = Either<Incoming, String>;

/// What every task that serves one connection holds.
struct Connection {
    hosts: Arc<Hosts>,
    /// Its closing tells execfs that the connection has ended.
    _lifeline: Option<OwnedFd>,
}

pub async fn serve(client: TcpStream, hosts: Arc<Hosts>, lifeline: Option<OwnedFd>) {
    let shared = Arc::new(Connection { hosts, _lifeline: lifeline });
    client.set_nodelay(true).ok();
    let answer = hyper::service::service_fn(|request| {
        let shared = shared.clone();
        async move {
            Ok::<_, Infallible>(forward(request, shared).await.unwrap_or_else(|Refusal(status, cause)| {
                let mut response = Response::new(Either::Right(format!("ollie's proxy: {cause}\n")));
                *response.status_mut() = status;
                response
            }))
        }
    });
    let mut server = hyper::server::conn::http1::Builder::new();
    server
        .preserve_header_case(true)
        .serve_connection(TokioIo::new(client), answer)
        .with_upgrades()
        .await
        .ok();
}

async fn forward(mut request: Request<Incoming>, shared: Arc<Connection>) -> Result<Response<Body>, Refusal> {
    let (host, port) = target(request.method(), request.uri())?;
    host.address().map_or(Ok(()), Host::check_address).map_err(forbidden)?;
    if host.name().rsplit('.').next() == Some("localhost") {
        return Err(leads_home(host.name()));
    }
    shared.hosts.admit(&host, port).await.map_err(forbidden)?;
    let is_tunnel = request.method() == Method::CONNECT;
    // Made afresh from what was checked, so that the next hop cannot read the request another way.
    let name = bracketed(&host);
    let authority = if port == 80 && !is_tunnel { name } else { format!("{name}:{port}") };
    let path = request.uri().path_and_query().map_or("/", |path| path.as_str()).to_owned();
    let url: Uri = format!("{}://{authority}{path}", if is_tunnel { "https" } else { "http" })
        .parse()
        .map_err(failed)?;
    let upstream =
        UPSTREAM.intercept(&url).filter(|_| !host.address().is_some_and(|address| address.is_loopback()));
    let server = timeout(CONNECTING, dial(&host, port, upstream.as_ref()))
        .await
        .map_err(|_| failed(format!("{host} does not answer")))??;
    // Past its handshake, a SOCKS proxy is as good as the host itself.
    let upstream = upstream.filter(|next| !is_socks(next));
    let revoked = async move { shared.hosts.revoked(&host, port).await };
    if is_tunnel {
        let client = hyper::upgrade::on(&mut request);
        match upstream {
            None => tokio::spawn(tunnel(client, server, revoked)),
            Some(upstream) => tokio::spawn(tunnel(
                client,
                TokioIo::new(connect_through(server, &authority, &upstream).await?),
                revoked,
            )),
        };
        return Ok(Response::new(Either::Right(String::new())));
    }
    *request.uri_mut() = if upstream.is_some() { url } else { path.parse().map_err(failed)? };
    address(request.headers_mut(), &authority, upstream.as_ref())?;
    let (mut sender, connection) = handshake(TokioIo::new(server)).await.map_err(failed)?;
    tokio::spawn(async move {
        tokio::select! {
            _ = connection => {}
            () = revoked => {}
        }
    });
    let mut response = sender.send_request(request).await.map_err(failed)?;
    if response.status() == StatusCode::PROXY_AUTHENTICATION_REQUIRED {
        return Err(failed("the proxy that ollie was started with refuses its credentials"));
    }
    strip_hop(response.headers_mut());
    Ok(response.map(Either::Left))
}

/// Connects to an address that it has checked, or to the next proxy, which then resolves the name.
async fn dial(host: &Host, port: u16, upstream: Option<&Intercept>) -> Result<TcpStream, Refusal> {
    let unreached = |what: &str, error: io::Error| failed(format!("cannot reach {what}: {error}"));
    if let Some(socks) = upstream.filter(|next| is_socks(next)) {
        return dial_by_socks(host, port, socks).await;
    }
    let server = match (upstream.map(Intercept::uri), host.address()) {
        (Some(next), _) if next.scheme_str() != Some("http") => {
            return Err(failed(
                "ollie was started with a proxy that is neither http:// nor socks5://, which it cannot chain to",
            ));
        }
        (Some(next), _) => {
            let name = next.host().unwrap_or_default().trim_matches(['[', ']']);
            TcpStream::connect((name, next.port_u16().unwrap_or(80)))
                .await
                .map_err(|error| unreached("the next proxy", error))?
        }
        (None, Some(address)) => {
            TcpStream::connect((address, port)).await.map_err(|error| unreached(host.name(), error))?
        }
        (None, None) => {
            let found =
                lookup_host((host.name(), port)).await.map_err(|error| unreached(host.name(), error))?;
            TcpStream::connect(&*reachable(host.name(), found)?)
                .await
                .map_err(|error| unreached(host.name(), error))?
        }
    };
    server.set_nodelay(true).ok();
    Ok(server)
}

/// Returns the name as a URL spells it, with brackets around an IPv6 address.
fn bracketed(host: &Host) -> String {
    if host.name().contains(':') { format!("[{}]", host.name()) } else { host.name().into() }
}

fn is_socks(upstream: &Intercept) -> bool {
    matches!(upstream.uri().scheme_str(), Some("socks5" | "socks5h"))
}

/// The proxy resolves the name under either scheme, since a machine behind one often cannot.
async fn dial_by_socks(host: &Host, port: u16, upstream: &Intercept) -> Result<TcpStream, Refusal> {
    let next = upstream.uri();
    let next =
        format!("http://{}:{}", next.host().unwrap_or_default(), next.port_u16().unwrap_or(SOCKS_PORT));
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    let mut socks = SocksV5::new(next.parse().map_err(failed)?, connector);
    if let Some((user, password)) = upstream.raw_auth() {
        socks = socks.with_auth(user.into(), password.into());
    }
    let target: Uri = format!("http://{}:{port}", bracketed(host)).parse().map_err(failed)?;
    socks.call(target).await.map(TokioIo::into_inner).map_err(|error| {
        failed(format!("cannot reach {host} by the SOCKS proxy that ollie was started with: {error}"))
    })
}

fn strip_hop(headers: &mut HeaderMap) {
    let named = headers
        .get_all(header::CONNECTION)
        .iter()
        .filter_map(|value| value.to_str().ok())
        .flat_map(|value| value.split(','));
    let names: Vec<_> = named.chain(HOP_HEADERS).map(|name| name.trim().to_lowercase()).collect();
    names.iter().for_each(|name| drop(headers.remove(name)));
}

/// Readies a request's headers for the next hop.
fn address(headers: &mut HeaderMap, authority: &str, upstream: Option<&Intercept>) -> Result<(), Refusal> {
    strip_hop(headers);
    headers.insert(header::HOST, HeaderValue::from_str(authority).map_err(failed)?);
    headers.extend(
        upstream.and_then(Intercept::basic_auth).map(|login| (header::PROXY_AUTHORIZATION, login.clone())),
    );
    Ok(())
}

async fn connect_through(
    server: TcpStream,
    authority: &str,
    upstream: &Intercept,
) -> Result<Upgraded, Refusal> {
    let mut request = Request::connect(authority).body(String::new()).map_err(failed)?;
    address(request.headers_mut(), authority, Some(upstream))?;
    let (mut sender, connection) = handshake(TokioIo::new(server)).await.map_err(failed)?;
    tokio::spawn(connection.with_upgrades());
    let response = sender.send_request(request).await.map_err(failed)?;
    if !response.status().is_success() {
        return Err(failed(format!("the proxy that ollie was started with answers {}", response.status())));
    }
    hyper::upgrade::on(response).await.map_err(failed)
}

async fn tunnel(
    client: hyper::upgrade::OnUpgrade,
    mut server: impl AsyncRead + AsyncWrite + Unpin,
    revoked: impl Future<Output = ()>,
) {
    let Ok(mut client) = client.await.map(TokioIo::new) else { return };
    tokio::select! {
        _ = copy_bidirectional_with_sizes(&mut client, &mut server, BUFFER / 8, BUFFER) => {}
        () = revoked => {}
    }
}

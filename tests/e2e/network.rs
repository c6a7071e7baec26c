//! A session's requests on their way to the model: waits, proxies, certificates and keys.

use crate::harness::{Ollie, eventually};
use crate::model::{Gate, KEY, Model, hold, pings, say, status};
use crate::session::{has, result_of, shell, with_session};

const OPENAI: &str = "backend=openai model=scripted";

/// Speaks TLS in front of the model, to direct clients and to those that take it for a proxy. As a SOCKS
/// proxy it leads to the model, whatever host it is asked for.
const FRONT: &str = r#"
import asyncio, ssl, sys
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("cert.pem", "key.pem")
async def copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    while data := await source.read(65536):
        sink.write(data)
    sink.close()
async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    answers, requests = await asyncio.open_connection("127.0.0.1", int(sys.argv[1]))
    await asyncio.gather(copy(reader, requests), copy(answers, writer))
async def proxy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with open("proxied", "ab") as log:
        log.write(await reader.readuntil(b"\r\n\r\n"))
    writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
    await writer.start_tls(tls)
    await relay(reader, writer)
async def socks(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    await reader.readexactly((await reader.readexactly(2))[1])
    writer.write(b"\5\0")
    kind = (await reader.readexactly(4))[3]
    size = {1: 4, 4: 16}.get(kind) or (await reader.readexactly(1))[0]
    host = (await reader.readexactly(size + 2))[:-2]
    with open("socksed", "a") as log:
        print(host.decode() if kind == 3 else "an address", file=log)
    writer.write(b"\5\0\0\1" + bytes(6))
    await relay(reader, writer)
async def main() -> None:
    direct = await asyncio.start_server(relay, "127.0.0.1", 0, ssl=tls)
    tunnel = await asyncio.start_server(globals()[sys.argv[2]], "127.0.0.1", 0)
    print(*(it.sockets[0].getsockname()[1] for it in (direct, tunnel)), flush=True)
    await direct.serve_forever()
asyncio.run(main())
"#;

/// A machine with the front running, its certificate at `~/project/cert.pem`, and its two ports. The second
/// is a `proxy` or `socks`.
fn fronted(tunnel: &str) -> (Ollie, String, String) {
    let ollie = Ollie::new().file("front.py", FRONT);
    ollie.sh("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test \
        -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1,DNS:model.invalid \
        -keyout key.pem -out cert.pem");
    ollie.spawn(&format!(
        "exec python3 ~/front.py {} {tunnel} > ports",
        ollie.model.url().rsplit(':').next().unwrap()
    ));
    ollie.until("test $(wc -l < ports) = 1");
    let ports = ollie.sh("cat ports");
    let (direct, proxy) = text::first_word(&ports);
    (ollie, direct.into(), proxy.into())
}

#[test]
fn a_server_is_trusted_only_if_the_systems_certificates_vouch_for_it() {
    let (ollie, port, _) = fronted("proxy");
    let ollie = ollie.env("OLLIE_OLLAMA_URL", format!("https://127.0.0.1:{port}")).up();
    has(&ollie.fails("echo hi | ollie-9p rdwr generate"), "certificate");
    assert_eq!(ollie.model.lookups().len(), 0);
    ollie.model.script([say("trusted")]);
    ollie.sh("olliesrv stop; SSL_CERT_FILE=$PWD/cert.pem olliesrv");
    assert_eq!(ollie.sh("echo hi | ollie-9p rdwr generate"), "trusted\n");
}

#[test]
fn a_remote_backend_is_reached_through_the_proxy_and_a_local_one_is_not() {
    let (ollie, _, port) = fronted("proxy");
    let proxy = format!("http://127.0.0.1:{port}");
    let certificate = ollie.project.join("cert.pem");
    let ollie = ollie.env("HTTPS_PROXY", &proxy).env("http_proxy", &proxy);
    let ollie = ollie.env("SSL_CERT_FILE", certificate.to_str().unwrap());
    let ollie = with_session(ollie.env("OLLIE_OPENAI_URL", "https://model.invalid"), OPENAI);
    ollie.model.script([say("far"), say("near")]);
    assert_eq!(ollie.turn("s", "hi"), "far");
    assert_eq!(ollie.sh("echo hi | ollie-9p rdwr generate"), "near\n");
    assert_eq!(ollie.sh("grep HTTP/ proxied | sort -u"), "CONNECT model.invalid:443 HTTP/1.1\r\n");
    assert!(!ollie.sh("cat proxied").contains(KEY));
}

#[test]
fn a_socks_proxy_is_used_and_may_look_up_the_name() {
    // `socks5` looks the name up itself, so it needs one for this machine that is not taken for a local backend.
    let hosts = std::fs::read_to_string("/etc/hosts").unwrap_or_default();
    let own = hosts.lines().filter(|line| line.starts_with("127.") || line.starts_with("::1"));
    let alias = own.flat_map(|line| line.split_whitespace().skip(1)).find(|name| *name != "localhost");
    let looked_up = alias.map(|alias| ("socks5", alias, "an address\n"));
    for (scheme, host, asked) in
        looked_up.into_iter().chain([("socks5h", "model.localhost", "model.localhost\n")])
    {
        let (ollie, _, port) = fronted("socks");
        let url = ollie.model.url().replace("127.0.0.1", host);
        let ollie = ollie.env("ALL_PROXY", format!("{scheme}://127.0.0.1:{port}"));
        let ollie = with_session(ollie.env("OLLIE_OPENAI_URL", url), OPENAI);
        ollie.model.script([say("far")]);
        assert_eq!(ollie.turn("s", "hi"), "far");
        assert_eq!(ollie.sh("sort -u socksed"), asked);
    }
}

#[test]
fn a_retry_shows_in_chat_and_turns_share_a_connection() {
    let ollie = with_session(Ollie::new(), OPENAI);
    ollie.model.script([status(429, "slow down").header("retry-after", "0.1")]).respond(|_| say("hi"));
    assert_eq!(ollie.turn("s", "go"), "hi");
    has(&ollie.sh("cat $S/chat"), "slow down (HTTP 429); retry 1 of 8 in 0.1 s");
    let connections = ollie.model.connections();
    assert_eq!([ollie.turn("s", "go"), ollie.turn("s", "go")], ["hi"; 2]);
    assert_eq!(ollie.model.connections(), connections);
}

#[test]
fn silence_or_pings_fail_the_turn_and_leave_the_session_usable() {
    let ollie = with_session(Ollie::new().env("OLLIE_IDLE_TIMEOUT", "1"), OPENAI);
    for stall in [hold(&Gate::new()), pings()] {
        ollie.model.script([say("first").then(stall), say("whole")]);
        ollie.fails("echo hi > $S/prompt; cat $S/reply");
        has(&ollie.sh("tail -n 3 $S/chat"), "the model sent nothing for 1 s");
        assert_eq!(ollie.turn("s", "again"), "whole");
    }
}

#[test]
fn stop_closes_the_http_stream_and_cuts_a_wait_short() {
    let ollie = with_session(Ollie::new(), OPENAI);
    for (reply, shown, streams) in [
        (say("silent").then(hold(&Gate::new())), "silent", 1),
        (say("pinging").then(pings()), "pinging", 1),
        (status(429, "busy").header("retry-after", "100"), "in 100.0 s", 0),
    ] {
        ollie.model.script([reply]);
        ollie.sh("echo hi > $S/prompt");
        ollie.until(&format!("grep '{shown}' $S/chat"));
        eventually("the model to stall", || ollie.model.open_streams() == streams);
        ollie.sh("echo stop > $S/ctl");
        ollie.until("grep idle $S/state");
        eventually("the stream to close", || ollie.model.open_streams() == 0);
    }
}

#[test]
fn a_key_reaches_its_own_backend_and_nothing_else() {
    let other = Model::start();
    let ollie =
        with_session(Ollie::new().env("OLLIE_OLLAMA_URL", other.url()), OPENAI).unset("OLLIE_OPENAI_KEY");
    let echo = format!("bad key {KEY}");
    ollie.model.script([status(503, &echo).header("retry-after", "0"), say("half").fail(&echo)]);
    ollie.fails("echo hi > $S/prompt; cat $S/reply");
    ollie.model.script([status(401, &echo)]);
    has(
        &ollie.fails(r#"echo '{"prompt":"hi","backend":"openai"}' | ollie-9p rdwr generate"#),
        "bad key [key]",
    );
    let child = result_of(&ollie, shell("env"));
    has(&child, "PATH=");
    other.script([say("hi")]);
    ollie.sh("echo hi | ollie-9p rdwr generate");

    let shown = ollie.sh("cat $S/chat $S/context $OLLIE/errors; olliesrv stop >&2");
    assert!(shown.matches("bad key [key]").count() >= 2, "{shown}");
    let files = ollie.sh("find ~ $XDG_RUNTIME_DIR -xdev -type f -exec cat {} + | tr -cd '[:print:]'");
    has(&files, "bad key [key]");
    for text in [shown, files, child, format!("{:?}", [other.requests(), other.lookups()])] {
        assert!(!text.contains(KEY), "{text}");
    }
}

#[test]
fn no_other_server_has_a_key_in_its_environment() {
    let ollie = Ollie::start();
    for server in ["olliesrv", "muxfs", "sessionfs", "toolfs", "skillfs", "dirfs"] {
        let environment = ollie.sh(&format!("tr '\\0' '\\n' < /proc/{}/environ", ollie.pid(server)));
        has(&environment, "HOME=");
        assert!(!environment.contains(KEY), "{server}");
    }
}

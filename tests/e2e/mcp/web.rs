//! A streamable HTTP server on loopback. One tool says its text back, and a call of it adds a second.

use std::io;
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};
use serde_json::{Value, json};

use crate::model::Request;
use crate::model::http::Connection;

const NEW: &str = "2026-07-28";
const SESSION: &str = "session-1";

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// It refuses whatever comes before `initialize`.
    Old,
    /// It hangs up on that.
    Frail,
    /// It speaks only 2026-07-28.
    New,
}

struct Server {
    kind: Kind,
    authorization: &'static str,
    has_grown: Mutex<bool>,
    growth: Condvar,
}

/// Gives its URL.
pub fn start(authorization: &'static str) -> String {
    start_as(Kind::Old, authorization)
}

pub fn start_as(kind: Kind, authorization: &'static str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    let server =
        Arc::new(Server { kind, authorization, has_grown: Mutex::new(false), growth: Condvar::new() });
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let server = server.clone();
            std::thread::spawn(move || server.converse(socket));
        }
    });
    url
}

fn event(connection: &mut Connection, message: Value) -> io::Result<()> {
    connection.chunk(format!("data: {message}\n\n").as_bytes())
}

fn notification(name: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "method": format!("notifications/{name}"), "params": params})
}

impl Server {
    fn is_proper(&self, request: &Request) -> bool {
        let (method, params) = (request.body["method"].as_str(), &request.body["params"]);
        if self.kind == Kind::New {
            params["_meta"]["io.modelcontextprotocol/protocolVersion"] == NEW
                && request.header("mcp-protocol-version") == Some(NEW)
                && request.header("mcp-method") == method
        } else if method == Some("initialize") {
            params["protocolVersion"] != NEW
        } else {
            request.header("mcp-session-id") == Some(SESSION)
        }
    }

    fn announce_growth(&self, connection: &mut Connection, params: Value) -> io::Result<()> {
        self.growth.wait_while(&mut self.has_grown.lock(), |has_grown| !*has_grown);
        event(connection, notification("tools/list_changed", params))
    }

    fn converse(&self, socket: TcpStream) -> io::Result<()> {
        let mut connection = Connection::new(socket)?;
        loop {
            let request = connection.request()?;
            let given = request.header("authorization");
            let body = &request.body;
            let capabilities = json!({"tools": {"listChanged": true}});
            let reply = |mut result: Value| {
                if self.kind == Kind::New {
                    result["resultType"] = "complete".into();
                    result["ttlMs"] = 3_600_000.into();
                    result["cacheScope"] = "private".into();
                }
                json!({"jsonrpc": "2.0", "id": body["id"], "result": result})
            };
            match body["method"].as_str() {
                _ if given.is_none() => connection.whole(401, &[], &json!({}))?,
                _ if given != Some(self.authorization) => {
                    connection.whole(403, &[], &json!({"refused": given}))?
                }
                _ if !self.is_proper(&request) && self.kind == Kind::Frail => return Ok(()),
                _ if !self.is_proper(&request) => {
                    let error = json!({"code": -32000, "message": "Bad Request"});
                    connection.whole(400, &[], &json!({"jsonrpc": "2.0", "id": null, "error": error}))?;
                }
                Some("initialize") => {
                    let info = json!({"name": "web", "version": "1"});
                    let result = json!({"protocolVersion": "2025-06-18", "capabilities": capabilities, "serverInfo": info});
                    connection.whole(200, &[("mcp-session-id".into(), SESSION.into())], &reply(result))?;
                }
                Some("server/discover") => {
                    connection.whole(
                        200,
                        &[],
                        &reply(json!({"supportedVersions": [NEW], "capabilities": capabilities})),
                    )?;
                }
                Some("subscriptions/listen") => {
                    let meta = json!({"io.modelcontextprotocol/subscriptionId": body["id"]});
                    let accepted = json!({"_meta": meta, "notifications": body["params"]["notifications"]});
                    connection.begin("text/event-stream")?;
                    event(&mut connection, notification("subscriptions/acknowledged", accepted))?;
                    self.announce_growth(&mut connection, json!({"_meta": meta}))?;
                }
                Some("tools/list") => {
                    let names = ["say.back"].into_iter().chain(self.has_grown.lock().then_some("grown"));
                    let tools: Vec<_> =
                        names.map(|name| json!({"name": name, "inputSchema": {"type": "object"}})).collect();
                    connection.whole(200, &[], &reply(json!({"tools": tools})))?;
                }
                Some("tools/call") => {
                    let block = json!({"type": "text", "text": body["params"]["arguments"]["text"]});
                    connection.begin("text/event-stream")?;
                    event(&mut connection, reply(json!({"content": [block]})))?;
                    connection.end()?;
                    *self.has_grown.lock() = true;
                    self.growth.notify_all();
                }
                Some(_) => connection.whole(202, &[], &json!({}))?,
                None if request.header("accept").is_some_and(|it| it.contains("text/event-stream")) => {
                    connection.begin("text/event-stream")?;
                    self.announce_growth(&mut connection, json!({}))?;
                }
                None => connection.whole(405, &[], &json!({}))?,
            }
        }
    }
}

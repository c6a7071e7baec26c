//! A streamable HTTP server on loopback, with one tool that says its text back.

use std::io;
use std::net::{TcpListener, TcpStream};

use serde_json::json;

use crate::model::http::Connection;

/// Gives its URL.
pub fn start(authorization: &'static str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            std::thread::spawn(move || converse(socket, authorization));
        }
    });
    url
}

fn converse(socket: TcpStream, authorization: &str) -> io::Result<()> {
    let mut connection = Connection::new(socket)?;
    loop {
        let request = connection.request()?;
        let given = request.header("authorization");
        let body = &request.body;
        let reply = |result| json!({"jsonrpc": "2.0", "id": body["id"], "result": result});
        match body["method"].as_str() {
            _ if given != Some(authorization) => connection.whole(403, &[], &json!({"refused": given}))?,
            Some("initialize") => {
                let info = json!({"name": "web", "version": "1"});
                let result = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": info});
                connection.whole(200, &[], &reply(result))?;
            }
            Some("tools/list") => {
                let tool = json!({"name": "say.back", "inputSchema": {"type": "object"}});
                connection.whole(200, &[], &reply(json!({"tools": [tool]})))?;
            }
            Some("tools/call") => {
                let block = json!({"type": "text", "text": body["params"]["arguments"]["text"]});
                connection.begin("text/event-stream")?;
                connection.chunk(format!("data: {}\n\n", reply(json!({"content": [block]}))).as_bytes())?;
                connection.end()?;
            }
            Some(_) => connection.whole(202, &[], &json!({}))?,
            None => connection.whole(405, &[], &json!({}))?,
        }
    }
}

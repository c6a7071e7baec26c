"""An MCP server behind OAuth, and its authorization server, over HTTPS on loopback. It prints its port.

Files in the cwd steer it: `brief` makes tokens expire at once, `deny` has the person refuse, and `broken`
makes a refresh or a revocation fail. With `final` it offers no revocation.
A token is good while a file of its name is in `valid/`. Grants are logged in `grants`.
"""

import base64
import hashlib
import json
import secrets
import ssl
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

VALID = Path("valid")
SECRET = "t0ken-of-the-client"
redirects: dict[str, list[str]] = {}
codes: dict[str, dict[str, str]] = {}


def issue(kind: str) -> str:
    token = f"t0ken-{kind}-{secrets.token_hex(8)}"
    (VALID / token).touch()
    return token


class Handler(BaseHTTPRequestHandler):
    def send(self, status: int, body: Any, headers: dict[str, str] | None = None) -> None:
        data = json.dumps(body).encode()
        self.send_response(status)
        about = {"Content-Type": "application/json", "Content-Length": str(len(data)), "Connection": "close"}
        for name, value in (about | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        if url.path == "/resource":
            self.send(200, {"resource": f"{BASE}/mcp", "authorization_servers": [BASE], "scopes_supported": ["use"]})
        elif url.path == "/.well-known/oauth-authorization-server":
            names = ["authorization", "token", "registration"] + ([] if Path("final").exists() else ["revocation"])
            endpoints = {f"{name}_endpoint": f"{BASE}/{name}" for name in names}
            methods = {"code_challenge_methods_supported": ["S256"], "response_types_supported": ["code"]}
            self.send(200, {"issuer": BASE} | endpoints | methods)
        elif url.path == "/authorization":
            self.authorize(dict(parse_qsl(url.query)))
        elif url.path.startswith("/mcp"):
            self.serve({})
        else:
            self.send(404, {})

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        if self.path == "/registration":
            client = secrets.token_hex(4)
            redirects[client] = json.loads(body)["redirect_uris"]
            self.send(201, {"client_id": client, "client_secret": SECRET, "redirect_uris": redirects[client]})
        elif self.path == "/token":
            self.grant(dict(parse_qsl(body)))
        elif self.path == "/revocation":
            self.revoke(dict(parse_qsl(body)))
        else:
            self.serve(json.loads(body))

    def authorize(self, query: dict[str, str]) -> None:
        assert query["redirect_uri"] in redirects[query["client_id"]]
        assert (query["code_challenge_method"], query["scope"], query["resource"]) == ("S256", "use", f"{BASE}/mcp")
        code = secrets.token_hex(8)
        codes[code] = query
        outcome = {"error": "access_denied"} if Path("deny").exists() else {"code": code}
        back = urlencode(outcome | {"state": query["state"], "iss": BASE})
        self.send(302, {}, {"Location": f"{query['redirect_uri']}?{back}"})

    def check_client(self) -> None:
        client, secret = base64.b64decode(self.headers["Authorization"].split()[1]).decode().split(":")
        assert client in redirects and secret == SECRET

    def revoke(self, form: dict[str, str]) -> None:
        self.check_client()
        if Path("broken").exists():
            return self.send(503, {"error": f"cannot revoke {form['token']}"})
        (VALID / form["token"]).unlink()
        self.send(200, {})

    def grant(self, form: dict[str, str]) -> None:
        self.check_client()
        assert form["resource"] == f"{BASE}/mcp"
        if form["grant_type"] == "authorization_code":
            asked = codes.pop(form["code"])
            proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest())
            assert (proof.decode().rstrip("="), form["redirect_uri"]) == (asked["code_challenge"], asked["redirect_uri"])
        elif Path("broken").exists():
            return self.send(400, {"error": "invalid_request", "error_description": f"no {form['refresh_token']}"})
        elif (VALID / form["refresh_token"]).exists():
            (VALID / form["refresh_token"]).unlink()
        else:
            return self.send(400, {"error": "invalid_grant"})
        with open("grants", "a") as log:
            print(form["grant_type"], file=log)
        tokens = {"access_token": issue("access"), "refresh_token": issue("refresh")}
        self.send(200, tokens | {"token_type": "Bearer", "expires_in": 0 if Path("brief").exists() else 3600})

    def serve(self, message: dict[str, Any]) -> None:
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        if "access" not in token or not (VALID / token).exists():
            return self.send(401, {}, {"WWW-Authenticate": f'Bearer resource_metadata="{BASE}/resource"'})
        results: dict[str, dict[str, Any]] = {
            "server/discover": {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}},
            "tools/list": {"tools": [{"name": "whoami", "inputSchema": {"type": "object"}}]},
            "tools/call": {"content": [{"type": "text", "text": f"you are {token}"}]},
        }
        if message.get("method") not in results:
            return self.send(405, {})
        result = results[message["method"]] | {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
        self.send(200, {"jsonrpc": "2.0", "id": message["id"], "result": result})


VALID.mkdir()
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("cert.pem", "key.pem")
server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
BASE = f"https://127.0.0.1:{server.server_port}"
print(server.server_port, flush=True)
server.serve_forever()

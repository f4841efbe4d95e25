"""Real clients, sent to a proxy on loopback that says how each request arrived."""

import json
import os
import shutil
import socket
import socketserver
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import pytest
from wsproto import ConnectionType, WSConnection, events

from replay.runner.environment import agent_environment
from replay.runner.proxy.authority import Authority

needs_node = pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
BIG = 300_000


def read_head(client):
    head = b""
    while not head.endswith(b"\r\n\r\n") and (byte := client.recv(1)):
        head += byte
    return head


class Answer(socketserver.BaseRequestHandler):
    """Answers with the URL that was asked for."""

    def handle(self):
        with suppress(OSError):
            client, origin = self.request, ""
            head = read_head(client)
            if head.startswith(b"CONNECT"):
                target = head.split()[1].decode()
                if target.startswith("localhost:"):
                    client.sendall(b"HTTP/1.1 502 Bad Gateway\r\nContent-Length: 0\r\n\r\n")
                    return
                client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                origin = f"http://{target}"
                if client.recv(1, socket.MSG_PEEK) == b"\x16":
                    context = self.server.authority.server_context(target.rpartition(":")[0])
                    client, origin = context.wrap_socket(client, server_side=True), f"https://{target}"
                head = read_head(client)
            with client:
                while head and self.respond(client, head, origin + head.split()[1].decode()):
                    head = read_head(client)

    def respond(self, client, head, url):
        if b"upgrade: websocket" in head.lower():
            connection = WSConnection(ConnectionType.SERVER)
            connection.receive_data(head)
            for event in (events.AcceptConnection(), events.TextMessage(url), events.CloseConnection(1000)):
                client.sendall(connection.send(event))
            return client.recv(1024) and False
        body = url.encode() + (b" " * BIG if url.endswith("big") else b"")
        client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))
        return True


@pytest.fixture(scope="module")
def env():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Answer) as server:
        server.daemon_threads = True
        server.authority = Authority.load()
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield agent_environment(os.environ, server.server_address[1], server.authority.ca_file)
        server.shutdown()


@pytest.fixture(scope="module")
def port():
    """Ours and closed to connections, so only the proxy can answer for it."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def output(command, env):
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


PYTHON_CLIENTS = {
    "http.client": "by_http_client(url)",
    "urllib": "urllib.request.urlopen(url).read().decode()",
    "urllib without proxies": "build_opener(ProxyHandler({})).open(url).read().decode()",
    "urllib3": "urllib3.PoolManager(ca_certs=certifi.where()).request('GET', url, retries=0).data.decode()",
    "requests": "requests.get(url).text",
    "requests without env": "session.get(url).text",
    "httpx": "httpx.get(url, verify=roots).text",
    "httpx without env": "httpx.get(url, trust_env=False).text",
    "httpx transport": "httpx.Client(transport=httpx.HTTPTransport(verify=roots)).get(url).text",
    "httpx async": "asyncio.run(by_async_httpx(httpx, url))",
    "httpx2 without env": "httpx2.get(url, trust_env=False).text",
    "httpx2 async": "asyncio.run(by_async_httpx(httpx2, url))",
    "aiohttp": "asyncio.run(by_aiohttp(url))",
    "websockets": "asyncio.run(by_websockets(websockets.connect, url))",
    "websockets without proxy": "asyncio.run(by_websockets(websockets.connect, url, proxy=None))",
    "websockets legacy": "asyncio.run(by_websockets(websockets.legacy.client.connect, url))",
    "websockets sync": "by_sync_websockets(url)",
}
PYTHON_AGENT = """
import asyncio, http.client, json, ssl, sys, urllib.request
import aiohttp, certifi, httpx, httpx2, requests, urllib3, websockets.legacy.client, websockets.sync.client
from urllib.request import ProxyHandler, build_opener

roots = ssl.create_default_context(cafile=certifi.where())
session = requests.Session()
session.trust_env = False

def by_http_client(url):
    scheme, _, host, path = url.split("/")
    connection = http.client.HTTPSConnection(host) if scheme == "https:" else http.client.HTTPConnection(host)
    connection.request("GET", "/" + path)
    return connection.getresponse().read().decode()

async def by_async_httpx(module, url):
    async with module.AsyncClient(transport=module.AsyncHTTPTransport(verify=roots)) as client:
        return (await client.get(url)).text

async def by_aiohttp(url):
    async with aiohttp.ClientSession() as client, client.get(url, ssl=roots) as response:
        return await response.text()

async def by_websockets(connect, url, **options):
    async with connect(url.replace("http", "ws"), **options) as connection:
        return await connection.recv()

def by_sync_websockets(url):
    with websockets.sync.client.connect(url.replace("http", "ws"), proxy=None) as connection:
        return connection.recv()

def attempt(code, url):
    try:
        return eval(code, globals(), {"url": url})
    except Exception as error:
        return type(error).__name__

clients, urls = map(json.loads, sys.argv[1:])
print(json.dumps({name: [attempt(code, url) for url in urls] for name, code in clients.items()}))
"""


@pytest.fixture(scope="module")
def urls(port):
    return [f"http://127.0.0.1:{port}/a", f"https://127.0.0.1:{port}/b", f"https://localhost:{port}/refused"]


@pytest.fixture(scope="module")
def python_answers(env, urls):
    arguments = map(json.dumps, (PYTHON_CLIENTS, urls))
    return json.loads(output([sys.executable, "-W", "ignore", "-c", PYTHON_AGENT, *arguments], env))


@pytest.mark.parametrize("client", PYTHON_CLIENTS)
def test_python_client_goes_through_the_proxy_and_trusts_it(python_answers, urls, client):
    assert python_answers[client][:2] == urls[:2]


@pytest.mark.parametrize(
    ("client", "error"),
    [
        ("http.client", "ConnectionRefusedError"),
        ("requests without env", "ConnectionError"),
        ("httpx transport", "ConnectError"),
        ("httpx2 async", "ConnectError"),
    ],
)
def test_a_refused_tunnel_raises_the_clients_own_connection_error(python_answers, client, error):
    assert python_answers[client][2] == error


NODE_AGENT = """
import http from "node:http";
import { get } from "node:https";
import net from "node:net";
import tls from "node:tls";

const byModule = (url, options = {}) => new Promise((resolve, reject) => {
  (url.startsWith("https") ? get : http.get)(url, options, async (response) => {
    resolve((await response.toArray()).join(""));
  }).on("error", reject);
});
const own = (url) => (options) =>
  (url.startsWith("https") ? tls : net).connect({ ...options, path: null });
const clients = {
  fetch: async (url) => (await fetch(url)).text(),
  module: byModule,
  ownRoots: (url) => byModule(url, { ca: tls.rootCertificates[0] }),
  ownConnection: (url) => byModule(url, { createConnection: own(url) }),
};
const answers = {};
for (const [name, client] of Object.entries(clients)) {
  answers[name] = [];
  for (const url of process.argv.slice(1)) {
    answers[name].push(await client(url).catch((error) => (error.cause ?? error).code));
  }
}
console.log(JSON.stringify(answers));
"""


@needs_node
def test_node_clients_go_through_the_proxy_and_trust_it(env, urls):
    big = [f"{url}ig" if url.endswith("b") else f"{url}big" for url in urls[:2]]

    answers = json.loads(output(["node", "--input-type=module", "-e", NODE_AGENT, *urls, *big], env))

    expected = [*urls[:2], "ECONNREFUSED", *(url + " " * BIG for url in big)]
    assert answers == dict.fromkeys(["fetch", "module", "ownRoots", "ownConnection"], expected)


PYTHON_SOCKETS = """
import asyncio, http.client, socket, sys, websockets.asyncio.client
socket.create_connection(("127.0.0.1", int(sys.argv[1]))).sendall(b"SE")
async def main():
    (await asyncio.open_connection("127.0.0.1", int(sys.argv[1])))[1].write(b"LECT")
asyncio.run(main())
"""
NODE_SOCKETS = """
const send = (text) => new Promise((done) => {
  const socket = require("net").connect({ host: "127.0.0.1", port: process.argv[1] });
  socket.end(text, () => done(socket.destroy()));
});
fetch(process.argv[2]).then(() => send("SE")).then(() => send("LECT"));
"""


@pytest.mark.parametrize(
    "command",
    [[sys.executable, "-c", PYTHON_SOCKETS], pytest.param(["node", "-e", NODE_SOCKETS], marks=needs_node)],
    ids=["python", "node"],
)
def test_sockets_that_are_not_http_are_left_alone(env, urls, command):
    with socket.create_server(("127.0.0.1", 0)) as database:
        database.settimeout(5)
        output([*command, str(database.getsockname()[1]), urls[0]], env)
        with database.accept()[0] as first, database.accept()[0] as second:
            assert first.recv(9) + second.recv(9) == b"SELECT"


def test_a_shadowed_sitecustomize_still_runs_and_nothing_else_is_loaded(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("theirs = True")
    base = {**os.environ, "PYTHONPATH": str(tmp_path)}
    code = (
        "import sys, sitecustomize; print(sitecustomize.theirs, sys.path, "
        "sorted({*sys.modules} - {'__future__'}))"
    )

    under_replay = output([sys.executable, "-c", code], agent_environment(base, 1, tmp_path))

    assert under_replay.startswith("True")
    assert under_replay == output([sys.executable, "-c", code], base)


def test_the_users_settings_are_kept_and_their_proxy_is_not():
    base = {"No_Proxy": "*", "no_proxy": "*", "https_proxy": "x", "NODE_OPTIONS": "--no-warnings", "KEY": "1"}

    env = agent_environment(base, 8080, Path("ca.pem"))

    assert {value for name, value in env.items() if name.lower() == "no_proxy"} == {""}
    assert env["https_proxy"] == env["HTTP_PROXY"] == "http://127.0.0.1:8080"
    assert env["SSL_CERT_FILE"] == str(Path.cwd() / "ca.pem")
    assert env["NODE_OPTIONS"].endswith(" --no-warnings")
    assert env["KEY"] == "1"
    assert [file.name for file in Path(env["PYTHONPATH"]).glob("*.py")] == ["sitecustomize.py"]
    assert agent_environment(env, 8080, Path("ca.pem")) == env

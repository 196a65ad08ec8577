"""JSON-RPC batches, which MCP has in its 2025-03-26 revision, and which no official client sends."""

import contextlib
import json
import select
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from daemon import serving
from harness import BUSYBOX, PATIENCE, background, records, wait_for

INITIALIZED = {"jsonrpc": "2.0", "method": "notifications/initialized"}


def request(number, method="ping", **params):
    return {"jsonrpc": "2.0", "id": number, "method": method, "params": params}


def tool(number, name, **arguments):
    return request(number, "tools/call", name=name, arguments=arguments)


def shell(number, code, **arguments):
    return tool(number, "run_code", language="sh", code=code, **arguments)


def cancel(number):
    return {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": number}}


def text_of(answer):
    return answer["result"]["content"][-1]["text"]


def codes(answers):
    return [(each.get("id", "none"), each.get("error", {}).get("code")) for each in answers]


@pytest.fixture(scope="module")
def daemon(docker):
    with serving(docker.socket, image=BUSYBOX, pool={"min": 0}) as running:
        yield running


def post(daemon, message, **headers):
    with contextlib.closing(daemon.client()) as client:
        return client.call("POST", "/mcp", json.dumps(message), **{"Mcp-Session-Id": "one"} | headers)


class Http:
    def __init__(self, daemon):
        self.daemon = daemon

    def tell(self, message):
        answer = post(self.daemon, message)
        assert (answer.status, answer.body) == (202, b"")

    def ask(self, message):
        return post(self.daemon, message).json()


class Stdio:
    """An answer to what was only told would be taken for the next one."""

    def __init__(self, process):
        self.process = process

    def tell(self, message):
        self.process.stdin.write(json.dumps(message).encode() + b"\n")
        self.process.stdin.flush()

    def ask(self, message):
        self.tell(message)
        assert select.select([self.process.stdout], [], [], PATIENCE)[0]
        return json.loads(self.process.stdout.readline())


@pytest.fixture(params=["http", "stdio", "relay"])
def server(request, daemon):
    if request.param == "http":
        yield Http(daemon)
        return
    env = daemon.env | ({"SANDPOOL_URL": f"unix:{daemon.socket}"} if request.param == "relay" else {})
    argv = [daemon.binary, "mcp", "--config", daemon.config]
    with background(argv, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield Stdio(process)
    assert process.returncode == 0


def test_a_batch_is_answered_in_order(server):
    assert (
        server.ask(request(0, "initialize", protocolVersion="2025-03-26"))["result"]["protocolVersion"] == "2025-03-26"
    )
    server.tell([INITIALIZED, cancel(99)])
    server.tell([{"jsonrpc": "2.0", "id": 5, "result": {}}])
    session = text_of(server.ask([shell(1, "true", session="new")])[0])[10:42]
    write = tool("w", "write_file", session=session, path="a", text="é")
    answers = server.ask([write, INITIALIZED, shell(2, "cat a", session=session), request(3, "absent"), request(4)])
    assert (codes(answers), text_of(answers[1]).strip()) == ([("w", None), (2, None), (3, -32601), (4, None)], "é")
    assert text_of(server.ask([tool(5, "close_session", session=session)])[0]) == "Closed."


def test_bad_members_are_refused_one_by_one(server):
    modern = request(2, _meta={"io.modelcontextprotocol/protocolVersion": "2026-07-28"})
    answers = server.ask([1, None, [request(9)], request(1, "initialize"), modern, request(None), request(3)])
    assert codes(answers) == [*[("none", -32600)] * 3, (1, -32600), (2, -32600), ("none", -32600), (3, None)]
    assert len(server.ask([request(number) for number in range(64)])) == 64


def test_an_error_has_no_id_where_none_is_known(server):
    too_many = [request(number) for number in range(65)]
    for message in [], too_many, None, 7, request(None), request({}):
        assert codes([server.ask(message)]) == [("none", -32600)]
    assert "1 to 64" in server.ask(too_many)["error"]["message"]


def test_members_are_cancelled_one_by_one(server, daemon):
    started = len(records(daemon.audit_log, event="start")) if daemon.audit_log.exists() else 0
    with ThreadPoolExecutor() as threads:
        batch = [shell(1, "sleep 600", timeout=500), shell(2, "echo never"), shell(3, "echo last")]
        answers = threads.submit(server.ask, batch)
        wait_for(lambda: len(records(daemon.audit_log, event="start")) > started, "the first run")
        server.tell([cancel(2), cancel(1)])
        _, second, third = answers.result()
    assert ("before its turn" in second["error"]["message"], text_of(third)) == (True, "last\n")
    assert len(records(daemon.audit_log, event="start")) == started + 2


def test_the_answer_to_a_batch_is_bounded(daemon):
    session = text_of(post(daemon, shell(1, r"(printf '\211PNG'; yes) | head -c 4000000 >a", session="new")).json())[
        10:42
    ]
    answers = post(daemon, [tool(number, "read_file", session=session, path="a") for number in range(12)]).json()
    assert [code for _, code in codes(answers)] == [None] * 7 + [-32600] * 5
    assert "did not run" in answers[-1]["error"]["message"]


def test_later_revisions_have_no_batches(daemon):
    versions = ["2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"]
    answers = [post(daemon, [request(1)], **{"MCP-Protocol-Version": version}) for version in versions]
    assert [answer.status for answer in answers] == [200, 400, 400, 400]
    assert "no revision after 2025-03-26" in answers[1].json()["error"]["message"]

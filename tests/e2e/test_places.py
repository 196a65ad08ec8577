"""Which durable session is parked, and when."""

import hashlib
from concurrent.futures import ThreadPoolExecutor

from harness import BUSYBOX, records, succeeded, wait_for


def tenants(*names, **limits):
    hashed = {name: f"sha256:{hashlib.sha256(name.encode()).hexdigest()}" for name in names}
    return {"tenants": {name: {"tokens": [token]} | limits for name, token in hashed.items()}}


def states(client, sessions):
    return [client.info(each)["state"] for each in sessions]


def start_sleeper(client, session):
    assert client.call("POST", f"/v1/sessions/{session}/processes", {"command": "sleep 999"}).status == 201


def test_nothing_is_written_for_a_session_that_is_not_durable(serve):
    daemon = serve(session={"idle": 3})
    client = daemon.client()
    session = client.open(name="plain")
    client.run("echo >f", "sh", session)
    wait_for(lambda: records(daemon.audit_log, action="end"), "its end")
    assert (client.try_run("", "sh", session).status, daemon.store.exists()) == (410, False)


def test_an_idle_session_is_parked_and_closing_deletes_its_data(serve):
    daemon = serve(session={"idle": 1, "durable": True, "max_runs": 2})
    client = daemon.client()
    session = client.open(name="mine")
    client.run("echo kept >f", "sh", session)
    wait_for(lambda: records(daemon.audit_log, action="park"), "it to be parked")
    assert {path.stat().st_mode & 0o077 for path in (daemon.store, *daemon.store.rglob("*"))} == {0}
    assert succeeded(client.run("cat f", "sh", "mine")) == "kept\n"
    client.act(session, "park")
    assert client.try_run("", "sh", session).json()["code"] == "budget_used"
    client.act(session, "park")
    client.end("mine")
    assert [path for path in daemon.store.glob("*/*")] == []


def test_the_longest_idle_session_with_no_process_makes_room(serve):
    client = serve(server={"reserve": 1}, pool={"max": 4}).client()
    working, oldest, newer = (client.open(durable=True) for _ in range(3))
    start_sleeper(client, working)
    for each in (oldest, newer):
        client.run("true", "sh", each)
    plain = client.open()
    assert states(client, [working, oldest, newer]) == ["live", "parked", "live"]
    start_sleeper(client, newer)
    assert client.try_run("", "sh", oldest).status == 429
    client.act(newer, "pause")
    succeeded(client.run("true", "sh", oldest))
    assert states(client, [working, oldest, newer, plain]) == ["live", "live", "parked", "live"]


def test_a_borrowed_place_is_taken_back_even_from_running_processes(serve):
    daemon = serve(sections=tenants("a", "b", "c"), pool={"max": 6})
    a, b, c = map(daemon.client, "abc")
    borrowed = [a.open(durable=True) for _ in range(4)]
    for each in borrowed:
        start_sleeper(a, each)
    succeeded(a.run("true", "sh"))
    assert a.call("POST", "/v1/sessions", {"durable": True}).status == 429
    others = [b.open(), c.open(durable=True)]
    assert sorted(states(a, borrowed)) == ["live", "live", "parked", "parked"]
    assert b.call("POST", "/v1/sessions").status == 429
    parked = borrowed[states(a, borrowed).index("parked")]
    assert (a.try_run("", "sh", parked).status, c.info(others[1])["state"]) == (429, "live")
    for route in (parked, f"{parked}/export", f"{parked}/files"):
        assert b.call("GET", f"/v1/sessions/{route}").status == 404
    assert [each["id"] for each in b.call("GET", "/v1/sessions").json()["sessions"]] == others[:1]


def test_a_tenants_own_limit_holds_and_more_tenants_than_places_take_turns(serve):
    daemon = serve(sections=tenants("a", "b", "c", max_sessions=1), server={"reserve": 0}, pool={"max": 2})
    a, b, c = map(daemon.client, "abc")
    own = [a.open(durable=True) for _ in range(2)]
    assert states(a, own) == ["parked", "live"]
    held = [(each, each.open(durable=True)) for each in (b, c)]
    assert states(a, own) == ["parked", "parked"]
    succeeded(a.run("true", "sh"))
    assert sorted(each.info(session)["state"] for each, session in held) == ["live", "parked"]


def test_many_clients_share_few_places(serve):
    daemon = serve(server={"reserve": 1}, pool={"max": 3}, session={"durable": True})

    def visit(worker):
        client = daemon.client()
        for turn in range(12):
            name = f"s{(worker * 5 + turn) % 9}"
            assert client.call("POST", "/v1/sessions", {"name": name}).status in (200, 201)
            assert client.call("PUT", f"/v1/sessions/{name}/files/{worker}-{turn}", b"").status == 204
            succeeded(client.run(f"echo {name} >>log", "sh", name))

    with ThreadPoolExecutor(6) as workers:
        list(workers.map(visit, range(6)))
    client = daemon.client()
    for number in range(9):
        visits = sum((worker * 5 + turn) % 9 == number for worker in range(6) for turn in range(12))
        assert (
            succeeded(client.run("ls *-* | wc -l; cat log", "sh", f"s{number}"))
            == f"{visits}\n" + f"s{number}\n" * visits
        )
    first = client.call("GET", "/v1/sessions?limit=5").json()
    rest = client.call("GET", f"/v1/sessions?after={first['next']}").json()
    assert sorted(each["name"] for each in first["sessions"] + rest["sessions"]) == [f"s{n}" for n in range(9)]


def test_azure_and_mcp_sessions_are_durable_by_profile(serve):
    azure = {"image": BUSYBOX, "session": {"durable": True, "idle": 1}}
    daemon = serve(others={"azure": azure}, session={"durable": True, "idle": 1})
    client = daemon.client()
    form = b'--b\r\nContent-Disposition: form-data; name="file"; filename="f"\r\n\r\nazure\r\n--b--\r\n'
    kind = {"Content-Type": "multipart/form-data; boundary=b"}
    assert client.call("POST", "/azure/files?identifier=one", form, **kind).status == 200

    def tool(code, session):
        arguments = {"code": code, "language": "sh", "session": session}
        message = {
            "jsonrpc": "2.0",
            "id": 1,
            "method": "tools/call",
            "params": {"name": "run_code", "arguments": arguments},
        }
        return client.call("POST", "/mcp", message).json()["result"]["content"][-1]["text"]

    session = tool("echo mcp >f", "new").partition("[session: ")[2][:32]
    wait_for(lambda: len(records(daemon.audit_log, action="park")) == 2, "both to be parked")
    assert "mcp\n" in tool("cat f", session)
    assert client.call("GET", "/azure/files/f/content?identifier=one").body == b"azure"

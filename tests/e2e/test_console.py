"""The web console in a real browser, the gate that lets its page in, and the bridge of `sandpool console`."""

import base64
import contextlib
import http.client
import json
import re
import select
import socket
import tempfile
import urllib.parse
from concurrent.futures import ThreadPoolExecutor

import pytest
from browser import Browser, bridged
from daemon import Client, Daemon, serving
from harness import BUSYBOX, EXECUTOR, PROGRAM, ROOT, free_port, records, succeeded, wait_for
from selenium.webdriver import Keys
from test_offload_azure import azure, cloud, start  # noqa: F401
from test_tenants import tenants

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
# If this were ever parsed as HTML, the page would have an element of that class.
MARKUP = "\"'><img class=planted src=x onerror=alert(1)>"


class TcpClient(Client):
    def connect(self):
        self.host, self.port = "127.0.0.1", int(self.path)
        http.client.HTTPConnection.connect(self)


@pytest.fixture(scope="module")
def shared(docker):
    """A daemon on a port, with tenants."""
    with tempfile.TemporaryDirectory() as folder:
        daemon, port = Daemon(docker.socket, folder), free_port()
        daemon.url, daemon.client = f"http://127.0.0.1:{port}", lambda token=None: TcpClient(port, token=token)
        others = {
            "cells": {"image": EXECUTOR, "pool": {"min": 0}, "python": {"preload": []}},
            "single": {"image": BUSYBOX, "pool": {"min": 0, "max": 1}},
        }
        sections = tenants(a={}, b={}, boss={"admin": True}) | {"audit": {"output": True}}
        server = {"listen": f"127.0.0.1:{port}", "drain": 0}
        daemon.configure(server, others, sections, image=BUSYBOX, pool={"min": 1, "max": 16})
        with daemon.running(address=("127.0.0.1", port)):
            yield daemon


@pytest.fixture(scope="module")
def local(docker):
    """A daemon on a Unix socket, with no tenants, which takes this user for its owner."""
    with serving(docker.socket, image=BUSYBOX, pool={"min": 0}, server={"drain": 0}) as daemon:
        yield daemon


@pytest.fixture(scope="module")
def chromium():
    with Browser() as browser:
        yield browser


@pytest.fixture
def page(chromium):
    """A new tab, which has no token. No test may leave markup of its data, a cookie or an error behind."""
    first = chromium.current_window_handle
    chromium.switch_to.new_window("tab")
    chromium.execute_cdp_cmd("Emulation.setFocusEmulationEnabled", {"enabled": True})
    yield chromium
    found = (chromium.all(".planted"), chromium.get_cookies(), chromium.complaints())
    chromium.close()
    chromium.switch_to.window(first)
    assert found == ([], [], [])


@pytest.fixture
def trap():
    """A port that hostile output points at. Nothing may connect to it."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"http://127.0.0.1:{server.getsockname()[1]}"
        assert select.select([server], [], [], 0)[0] == []


def sign_in(page, daemon, token, view=None):
    page.get(f"{daemon.url}/console#token={token}")
    page.find("button", "Sign out")
    if view:
        page.get(f"{daemon.url}/console#{view}")


def try_block(page, language, code):
    for name, text in [("language", language), ("code", code)]:
        page.find(f"[name={name}]").clear()
        page.find(f"[name={name}]").send_keys(text)
    page.type(Keys.CONTROL, Keys.ENTER)


def test_an_admin_watches_the_queue_and_the_plots_and_rotates(page, shared):
    sign_in(page, shared, "boss")
    page.find("[aria-label=Sandboxes] .badge", "idle")
    page.find(".tiles .card", "Queue0 of")
    boss = shared.client("boss")
    with contextlib.ExitStack() as stack:
        body = json.dumps({"blocks": [{"language": "sh", "code": "sleep 600"}], "profile": "single"})
        for client in (stack.enter_context(contextlib.closing(shared.client(name))) for name in "ab"):
            client.request("POST", "/v1/run", body, client.credentials)
        page.find(".tiles .card", "Queue1 of")

    def plotted():
        boss.run("exit 1", "sh")
        script = """return [...document.querySelectorAll(".plot canvas")].map(
            (canvas) => Chart.getChart(canvas).data.datasets[0].data.some(({ y }) => y > 0))"""
        return page.execute_script(script) == [True] * 3

    wait_for(plotted, "a rate, a latency and failures in the plots")
    before = records(shared.audit_log, event="run", tenant="boss")[-1]["sandbox"]
    page.find("[aria-label=Sandboxes]", before)
    page.press("Rotate", "[aria-label=Profiles] button", confirm=True)
    page.find("#toast", "Rotated the profile default")
    wait_for(lambda: before not in page.text(), "the old sandbox to leave the page")
    assert page.switch_to.active_element.text == "Rotate"
    assert [each["profile"] for each in records(shared.audit_log, event="rotation", tenant="boss")] == ["default"]


def test_runs_are_followed_filtered_and_shown_as_text(page, shared):
    b = shared.client("b")
    shared.client("a").run("echo of another tenant", "sh")
    b.run("rm -rf /", "sh")
    sign_in(page, shared, "b", "runs")
    page.press("", "tr:has(.badge.warning) button")
    page.find("aside li", "remove_root")

    code = f"cat <<'END'\n{MARKUP}\nEND\nprintf '\\033[2J\\342\\200\\256exe'; touch '<b class=planted>'; exit 3"
    b.run(code, "sh", agent=MARKUP)
    page.press("", "tr:has(.badge.bad) button")
    assert page.find("aside [aria-label=Code]", MARKUP).text == code
    assert page.find("aside [aria-label=Output]").text == f"{MARKUP}\n\\x1b[2J\\u202eexe"
    page.find("aside .facts", f"Agent{MARKUP}")
    page.find("aside li", "<b class=planted>")
    assert "another tenant" not in page.text()

    b.run("true", "sh")
    page.find("tbody .badge.good")
    page.find("[name=status]").send_keys("not")
    page.press("Search")
    wait_for(lambda: not page.all("tbody .badge.good"), "the run that was ok to leave")
    page.find("tbody .badge", "rejected")

    page.find("[name=agent]").send_keys(MARKUP, Keys.ENTER)
    wait_for(lambda: len(page.all("tbody tr")) == 1, "the filter")
    page.find("[name=since]").send_keys(MARKUP, Keys.ENTER)
    page.find("main > .notice", "is not a time ago")
    assert "No run matches" not in page.text()
    page.find("[name=since]").clear()
    page.find("[name=tenant]").send_keys("a", Keys.ENTER)
    page.find("main > .notice", "only its own records")


def test_a_run_that_went_to_a_provider_says_so(page, shared):
    sign_in(page, shared, "a")
    script = """const { runDetails } = await import("/console/result.js");
        return runDetails({ status: "ok", provider: "lambda", blocks: [] }).textContent"""
    assert "Providerlambda" in page.execute_script(script)


def test_an_error_does_not_follow_to_the_next_view(page, shared):
    sign_in(page, shared, "a")
    page.execute_script("""(await import("/console/tasks.js")).report(new Error("it went wrong"))""")
    page.find("#toast", "It went wrong")
    page.press("Try")
    page.find("h1", "Try")
    assert "It went wrong" not in page.text()


def test_an_offloaded_profile_names_its_provider_and_offers_only_what_works_there(page, start):  # noqa: F811
    daemon = start()
    daemon.client().open(name="far")
    with bridged(PROGRAM, HOME=str(daemon.folder)) as address:
        page.get(address)
        page.find("[aria-label=Profiles] td", "Offloaded to azure")
        page.find("[aria-label=Sandboxes] td", "at azure")
        page.press("Sessions")
        page.press("far")
        page.find(".facts", "Providerazure")
        assert [each.text for each in page.all(".tools button")] == ["Cancel its run", "Close", "Refresh"]
        page.find(".empty", "is empty")


def test_a_cells_html_and_pictures_can_neither_run_nor_load_anything(page, shared, trap):
    script = f"<script>document.body.append('it ran'); fetch('{trap}')</script>"
    html = f"""<table><tr><td>in a frame</table>{script}<img src="{trap}/i" onerror="document.body.append('it ran')">
        <link rel=preconnect href="{trap}"><link rel=stylesheet href="{trap}/s"><iframe src="{trap}/f"></iframe>
        <meta http-equiv=refresh content="0;url={trap}"><object data="{trap}/o"></object><video src="{trap}/v"></video>
        <style>@import "{trap}/c";</style><form action="{trap}"><button>send</button></form>
        <a href="{trap}/top" target=_top>leave</a> <A/href="{trap}/own">follow</A>"""
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" width="2" height="2">{script}<image href="{trap}/g"/></svg>'
    bundles = [{"text/html": html}, {"image/png": PIXEL}, {"image/svg+xml": svg}, {"text/markdown": MARKUP}]
    a = shared.client("a")
    session = a.open(profile="cells", stateful=True)
    result = a.run(f"for each in {bundles!r}: display(each, raw=True)\nraise KeyError({MARKUP!r})", session=session)
    a.end(session)

    sign_in(page, shared, "a", f"runs?id={result['id']}")
    page.press("", "tbody button")
    page.find("aside .notice", "KeyError: ")
    page.find("aside [aria-label=Markdown]", MARKUP)
    widths = "return [...document.querySelectorAll('img.picture')].map((each) => each.naturalWidth)"
    wait_for(lambda: page.execute_script(widths) == [1, 2], "the pictures")
    frame = page.find("iframe")
    assert frame.get_dom_attribute("sandbox") == ""
    page.switch_to.frame(frame)
    page.find("td", "in a frame")
    assert "it ran" not in page.text()
    for label in ("send", "leave", "follow"):
        page.press(label, "a, button, span")
    page.switch_to.default_content()
    assert page.current_url.startswith(shared.url)
    page.complaints()  # of what the browser has blocked


def test_the_content_policy_would_stop_a_mistake_in_the_page(page, shared, trap):
    sign_in(page, shared, "a")
    script = """const attempts = [
            () => document.body.innerHTML = "<b>",
            () => document.createElement("script").text = "1",
            () => trustedTypes.createPolicy("another", {}),
            () => fetch(arguments[0], { mode: "no-cors" }),
            () => Object.assign(new Image(), { src: arguments[0] }).decode(),
        ];
        return (await Promise.allSettled(attempts.map(async (each) => await each()))).map(({ status }) => status)"""
    assert page.execute_script(script, trap) == ["rejected"] * 5
    assert page.complaints()


def test_a_tenant_works_in_its_session(page, shared, trap, tmp_path):
    a = shared.client("a")
    session = a.open(labels={"note": MARKUP})
    here, folder = f"/v1/sessions/{session}", "<i class=planted> #?%41"
    a.call("PUT", f"{here}/files/{urllib.parse.quote(folder)}/page.html", MARKUP.encode())
    a.call("PUT", f"{here}/files/dot.png", base64.b64decode(PIXEL))
    a.call("POST", f"{here}/processes", {"argv": ["sh", "-c", "echo begun; sleep 600", MARKUP]})

    sign_in(page, shared, "a")
    page.find("[aria-label=Sessions] td", MARKUP)
    page.press(session[:12])
    page.press("dot.png")
    page.find("img.picture")
    page.press(folder)
    page.press("page.html")
    page.find(".preview pre", MARKUP)
    page.execute_cdp_cmd("Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)})
    page.press("Download")
    wait_for(lambda: (tmp_path / "page.html").exists() and (tmp_path / "page.html").read_text() == MARKUP, "the file")

    page.find("[aria-label=Processes] td", "<img class=planted")
    page.press("Output")
    page.find(".xterm-accessibility-tree", "begun")
    page.press("End", confirm=True)
    page.find(".xterm-accessibility-tree", "ended with exit code")

    page.press("Open a terminal")
    page.find(".xterm-accessibility-tree", "$")
    page.type(f"printf '\\033]2;taken\\007\\033]8;;{trap}\\007<b class=planted>'; echo $((6 * 7)) | tee typed\n")
    page.find(".xterm-accessibility-tree", "<b class=planted>42")
    wait_for(lambda: a.call("GET", f"{here}/files/typed").body == b"42\n", "what was typed")
    page.type(Keys.SHIFT, Keys.TAB)
    assert (page.title, page.all(".screen :focus")) == ("sandpool", [])

    with ThreadPoolExecutor() as threads:
        run = threads.submit(shared.client("a").run, "touch begun; sleep 600", "sh", session)
        wait_for(lambda: a.call("GET", f"{here}/stat/begun").status == 200, "the run")
        page.press("Cancel its run")
        assert run.result()["status"] == "cancelled"

    page.press("Park", confirm=True)
    page.find(".notice", "This session is parked. Wake it to see its files.")
    page.find("h1:focus")
    page.find(".facts", "parked")
    assert (a.info(session)["state"], records(shared.audit_log, action="wake", session=session)) == ("parked", [])
    page.press("Wake")
    page.find("[aria-label=Files] button", "typed")
    assert len(records(shared.audit_log, action="wake", session=session)) == 1
    page.press("Close", confirm=True)
    page.find(".empty", "There are no sessions")


def test_an_admin_sees_and_closes_a_tenants_session_but_cannot_enter_it(page, shared):
    b = shared.client("b")
    session = b.open(name="of-b")
    b.call("PUT", f"/v1/sessions/{session}/files/private", b"x")
    sign_in(page, shared, "boss", "sessions")
    page.press("of-b")
    page.find(".notice", "another tenant's")
    assert [each.text for each in page.all("main button")] == ["Park", "Close"]
    boss = shared.client("boss")
    own = boss.open(name="of-boss")
    page.get(f"{shared.url}/console#try?session={own}")
    page.find("select", "session of-boss")
    assert [each.text for each in page.all("select option")] == ["a clean workspace", "session of-boss"]
    boss.end(own)
    page.back()
    page.get(f"{shared.url}/console#try?session={session}")
    try_block(page, "sh", "ls")
    page.find(".notice.bad", "There is no")
    page.back()
    page.press("Close", confirm=True)
    page.find(".empty", "There are no sessions")
    assert b.call("GET", "/v1/sessions").json()["sessions"] == []


def test_the_keyboard_alone_signs_in_and_tries_a_block_in_light_and_dark(page, shared):
    page.get(f"{shared.url}/console")
    page.find("input:focus")
    page.type("guessed\n")
    page.find(".notice.bad", "That token is not valid.")
    page.type("a\n")
    page.find("h1:focus", "Sessions")
    assert [each.text for each in page.all("nav a") if each.is_displayed()] == ["Sessions", "Runs", "Try"]
    page.tab_to("Try")
    page.type(Keys.ENTER)
    page.find("h1:focus", "Try")
    for label, text in [("Language", "sh"), ("Code", "echo $((6 * 7)); sleep 600")]:
        page.tab_to(label)
        page.type(Keys.CONTROL, "a", Keys.NULL, text)
    page.type(Keys.CONTROL, Keys.ENTER)
    page.find("pre", "42")
    page.tab_to("Cancel")
    page.type(Keys.ENTER)
    page.find("h2", "Cancelled")
    page.find("button:focus", "Run")
    wait_for(lambda: records(shared.audit_log, event="run", agent="console", status="cancelled"), "the record")

    def brightness(scheme, part):
        page.prefer(scheme)
        return int(re.search(r"\d+", page.find("body").value_of_css_property(part))[0])

    assert brightness("light", "color") < 60 < 200 < brightness("light", "background-color")
    assert brightness("dark", "background-color") < 60 < 200 < brightness("dark", "color")
    page.tab_to("Sign out")
    page.type(Keys.ENTER)
    page.find("h1", "Sign in")
    assert page.execute_script("return sessionStorage.length + localStorage.length") == 0


def test_the_bridge_serves_its_own_page_and_none_of_another_origin(page, shared, local):
    with bridged(PROGRAM, HOME=str(local.folder)) as address:
        page.get(f"{shared.url}/healthz")
        script = """const options = { method: "POST", headers: { Authorization: `Bearer ${arguments[1]}` } };
            const tries = ["cors", "no-cors"].map((mode) => fetch(arguments[0], { ...options, mode }));
            return (await Promise.allSettled(tries)).map(({ value }) => value?.status ?? null)"""
        origin, _, secret = address.partition("/console#token=")
        assert page.execute_script(script, f"{origin}/v1/sessions", secret) == [None, 0]
        assert local.client().call("GET", "/v1/sessions").json()["sessions"] == []
        page.get(address)
        assert page.execute_script("return location.href") == f"{origin}/console"
        page.find("h1", "Pool")
        page.press("Try")
        try_block(page, "sh", "echo $((6 * 7))")
        page.find("[aria-label=Output]", "42")
        page.press("Runs")
        page.press("", "tbody button")
        page.find("aside", "only with audit.output")
        page.complaints()
    page.find("#trouble", "daemon")


def test_the_gate_admits_a_page_only_from_its_own_origin_with_a_bearer_token(shared):
    def status(**headers):
        return shared.client().call("GET", "/v1/sessions", Host="pool.example:8750", **headers).status

    own, bearer = {"Origin": "http://pool.example:8750"}, {"Authorization": "Bearer a"}
    same = {"Sec-Fetch-Site": "same-origin"}
    for marks in (own, same, own | same, {"Origin": "https://POOL.example:8750"}):
        assert status(**marks, **bearer) == 200
        assert status(**marks, Authorization="Bearer guessed") == 401
        assert (
            status(**marks) == status(**marks, Cookie="token=a") == status(**marks, Authorization="Basic YTph") == 403
        )
    origins = ["null", "http://pool.example", "http://pool.example:87500", "http://a.pool.example:8750", "http:"]
    for marks in [
        *({"Origin": origin} for origin in origins),
        *(own | {"Sec-Fetch-Site": site} for site in ("same-site", "cross-site", "none")),
        same | {"Origin": "http://site.example"},
    ]:
        assert status(**marks, **bearer) == 403, marks
    # The fronts' own ways to give a token stay closed to pages.
    assert shared.client().call("GET", "/v2/sandboxes", **{"X-API-KEY": "a"}).status == 200
    assert shared.client().call("GET", "/v2/sandboxes", **{"X-API-KEY": "a"}, **same).status == 403


def test_a_page_never_gets_the_rights_of_the_sockets_owner(local):
    def status(**headers):
        return local.client().call("GET", "/v1/status", **headers).status

    assert status() == status(Authorization="Bearer anything") == 200
    for marks in ({"Origin": "http://localhost"}, {"Sec-Fetch-Site": "same-origin"}):
        assert (status(**marks), status(**marks, Authorization="Bearer anything")) == (403, 401)
    # After DNS rebinding onto a forwarded socket, a page's GET has no Origin. A program behind a proxy may look alike.
    rebound = {"Host": "site.example:8750", "Authorization": "Bearer anything"}
    assert {status(**rebound, **{"Accept-Language": language}) for language in ("en", "*", "")} == {403}
    assert status(**rebound) == status(**rebound, **{"Accept-Language": "*", "Sec-Fetch-Mode": "cors"}) == 200


def test_every_file_of_the_page_is_served_under_the_policy(shared):
    own = {path.name: path for path in (ROOT / "src/front/console/page").iterdir()}
    vendored = {f"{path.parent.name}/{path.name}": path for path in ROOT.glob("third_party/*/*")}
    client = shared.client()
    for name, path in (own | vendored).items():
        answer = client.call("GET", f"/console/{name}")
        assert (answer.status, answer.body == path.read_bytes()) == (200, True), name
        policy = answer.headers["Content-Security-Policy"]
        assert {"default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"} <= set(policy.split("; "))
        assert ("unsafe" in policy, answer.headers["X-Content-Type-Options"]) == (False, "nosniff")
    assert [client.call("GET", f"/console/{name}").status for name in ("absent.js", "../v1/status")] == [404, 404]


def test_the_bridge_needs_its_secret_and_a_loopback_host(local):
    home = {"HOME": str(local.folder)}
    with bridged(PROGRAM, **home) as first, bridged(PROGRAM, **home) as second:
        (port, secret), (_, other) = (
            re.fullmatch(r"http://127\.0\.0\.1:(\d+)/console#token=(\w{32,})", each).groups()
            for each in (first, second)
        )

        def status(route="/v1/status", token=secret, **headers):
            return TcpClient(port, token=token).call("GET", route, **headers).status

        assert status() == status("/metrics") == status(Host="localhost:1") == status("/console", None) == 200
        assert {status(token=wrong) for wrong in (None, other, secret[:-1], f"{secret}0")} == {401}
        assert status(f"/v1/status?token={secret}", None, Cookie=f"token={secret}") == 401
        for host in (f"site.example:{port}", f"127.0.0.1.site.example:{port}", ""):
            assert status(Host=host) == status("/console", Host=host) == 403
        assert status(Origin="http://127.0.0.1:1") == status(**{"Sec-Fetch-Site": "same-site"}) == 403
        assert status("/mcp") == status("/v1/../healthz") == 404

        client = TcpClient(port, token=secret)
        session, data = client.open(), bytes(range(256)) * 20000
        assert client.call("PUT", f"/v1/sessions/{session}/files/a%20b", data).status == 204
        answer = client.call("GET", f"/v1/sessions/{session}/files/a%20b")
        assert (answer.body == data, answer.headers["Content-Security-Policy"]) == (True, "sandbox")
        client.end(session)


def test_the_bridge_has_only_the_rights_of_its_token(shared):
    with bridged(PROGRAM, SANDPOOL_URL=shared.url, SANDPOOL_TOKEN="a") as address:
        url = urllib.parse.urlsplit(address)
        client = TcpClient(url.port, token=url.fragment.removeprefix("token="))
        assert (client.call("GET", "/v1/status").status, succeeded(client.run("echo ran", "sh"))) == (403, "ran\n")
    for flags, token, words in [([], "guessed", b"wrong"), (["--port", "65536"], "a", b"--port")]:
        done = shared.command("console", *flags, SANDPOOL_URL=shared.url, SANDPOOL_TOKEN=token)
        assert (done.returncode, done.stdout, words in done.stderr) == (125, b"", True)

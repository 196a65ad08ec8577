"""MCP and Azure's dynamic sessions, with their real clients."""

import asyncio
import base64
import contextlib
import io
import json
import os
import subprocess
import tempfile
from types import SimpleNamespace

import httpx2
import pytest
import requests
from autogen_core import CancellationToken
from autogen_core.code_executor import CodeBlock
from autogen_ext.code_executors.azure import ACADynamicSessionsCodeExecutor
from daemon import Daemon
from harness import PATIENCE, ROOT, SANITIZED, free_port, records, wait_for
from langchain_azure_dynamic_sessions import SessionsBashTool, SessionsPythonREPLTool
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from test_tenants import tenants

import sandpool
from sandpool.autogen import SandpoolCodeExecutor

PLOT = "import matplotlib.pyplot as plt; plt.plot([1, 2]); plt.show()"


@pytest.fixture(scope="module")
def daemon(docker):
    with tempfile.TemporaryDirectory() as folder:
        own, port = Daemon(docker.socket, folder), free_port()
        own.url = f"http://127.0.0.1:{port}"
        own.configure(python={"preload": []}, sections=tenants(a={}, b={}))
        with own.running("--listen", f"127.0.0.1:{port}", address=("127.0.0.1", port)):
            yield own


@contextlib.asynccontextmanager
async def mcp_client(daemon, transport, mode):
    if transport == "http":
        http = httpx2.AsyncClient(headers={"Authorization": "Bearer a"}, timeout=PATIENCE, trust_env=False)
        async with http, Client(streamable_http_client(f"{daemon.url}/mcp", http_client=http), mode=mode) as client:
            yield client
        return
    env = daemon.env | ({"SANDPOOL_URL": daemon.url, "SANDPOOL_TOKEN": "a"} if transport == "relay" else {})
    server = StdioServerParameters(command=str(SANITIZED), args=["mcp", "--config", str(daemon.config)], env=env)
    async with Client(server, mode=mode) as client:
        yield client


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("transport", ["stdio", "http", "relay"])
def test_mcp(daemon, transport, mode):
    async def use():
        async with mcp_client(daemon, transport, mode) as client:

            async def call(tool, **arguments):
                result = await client.call_tool(tool, arguments)
                call.images = [base64.b64decode(each.data)[:4] for each in result.content if each.type == "image"]
                return result.is_error, "".join(each.text for each in result.content if each.type == "text")

            assert client.protocol_version == ("2026-07-28" if mode == "auto" else "2025-11-25")
            tools = {tool.name: tool.description for tool in (await client.list_tools()).tools}
            assert all(words in tools["run_code"] for words in ("bash", "pandas 3", "512 MiB", "30 s"))
            assert await call("run_code", code="print(1); 2") == (False, "1\n2\n")
            assert await call("run_code", code="exit 3", language="bash") == (True, "[failed, exit code 3]\n")
            session = (await call("write_file", session="new", path="/workspace/a/b", text="é"))[1][10:42]
            assert (await call("run_code", code="x = open('a/b').read()", session=session))[0] is False
            assert await call("read_file", session=session, path="a/b") == (False, "é")
            assert await call("list_files", session=session) == (False, "a/b (2 bytes)\n")
            assert (await call("read_file", session=session, path="../a"))[0] is True
            if transport == "stdio":
                assert ((await call("run_code", code=PLOT))[0], call.images) == (False, [b"\x89PNG"])
                shown = "from IPython.display import *; display(Markdown('# a'), HTML('<b>')); 7"
                assert await call("run_code", code=shown) == (False, "# a\n<b>\n7\n")

            task = asyncio.create_task(
                call("run_code", code="import time; time.sleep(600)", session=session, timeout=500)
            )
            await asyncio.to_thread(
                wait_for, lambda: len(records(daemon.audit_log, event="start", session=session)) == 2, "the run"
            )
            task.cancel()
            assert await asyncio.wait_for(call("run_code", code="x", session=session), PATIENCE) == (False, "'é'\n")
            assert records(daemon.audit_log, event="run", session=session)[1]["status"] == "cancelled"
            assert await call("close_session", session=session) == (False, "Closed.")

    asyncio.run(use())


OLDER_CLIENT = """
import asyncio, os, sys
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamablehttp_client

async def use(transport):
    async with transport as streams, ClientSession(*streams[:2]) as session:
        await session.initialize()
        print((await session.call_tool("run_code", {"code": "2**10"})).content[0].text, end="")

asyncio.run(use(stdio_client(StdioServerParameters(command=sys.argv[1], args=["mcp"], env=dict(os.environ)))))
asyncio.run(use(streamablehttp_client(sys.argv[2], {"Authorization": "Bearer a"})))
"""


def test_mcp_with_an_sdk_from_before_2026(daemon):
    argv = [ROOT / ".venv/older/bin/python", "-c", OLDER_CLIENT, SANITIZED, f"{daemon.url}/mcp"]
    done = subprocess.run(
        argv, env=daemon.env | {"SANDPOOL_CONFIG": str(daemon.config)}, capture_output=True, timeout=PATIENCE
    )
    assert (done.stdout, b"Sanitizer" in done.stderr) == (b"1024\n1024\n", False), done.stderr


def test_bad_mcp_messages_get_their_codes(daemon):
    def message(method, version="2026-07-28", **params):
        return {
            "jsonrpc": "2.0",
            "id": 1,
            "method": method,
            "params": params | {"_meta": {"io.modelcontextprotocol/protocolVersion": version}},
        }

    def post(body, **headers):
        usual = {
            "Authorization": "Bearer a",
            "MCP-Protocol-Version": next(iter(body["params"]["_meta"].values())),
            "Mcp-Method": body["method"],
        }
        answer = requests.post(f"{daemon.url}/mcp", json=body, headers=usual | headers, timeout=PATIENCE)
        return answer.status_code, answer.json().get("error", {}).get("code")

    assert post(message("tools/list", "2099-01-01")) == (400, -32022)
    assert post(message("tools/call", name="run_code")) == (400, -32020)
    assert post(message("prompts/list")) == (404, -32601)
    assert post(message("tools/list"), Origin="https://site.example") == (403, None)
    lines = b"\n".join([b"{bad", b"[]", b"\r", json.dumps(message("tools/call", name="absent")).encode() + b"\r", b""])
    done = daemon.command("mcp", "--config", daemon.config, stdin=lines, **daemon.env)
    assert (done.returncode, sorted(json.loads(line)["error"]["code"] for line in done.stdout.splitlines())) == (
        0,
        [-32700, -32602, -32600],
    )


def aca(daemon, token="a", **settings):
    credential = SimpleNamespace(get_token=lambda *_: SimpleNamespace(token=token))
    return ACADynamicSessionsCodeExecutor(f"{daemon.url}/azure", credential, **settings)


def double(number):
    return 2 * number


def test_autogens_azure_executor(daemon, tmp_path):
    async def use():
        executor, token = aca(daemon, work_dir=tmp_path, functions=[double], session_id="a/../b"), CancellationToken()

        async def run(code, by=executor):
            result = await by.execute_code_blocks([CodeBlock(code, "python")], token)
            return result.exit_code, result.output

        assert await run("import os; x = double(21); print(os.getcwd())") == (0, "/mnt/data\n")
        assert await run("x") == (0, "42")
        assert {"numpy", "pandas"} <= await executor.get_available_packages(token)
        assert "NameError" in (await run("x", aca(daemon, "b", session_id="a/../b")))[1]
        data = os.urandom(300000)
        (tmp_path / "in é.bin").write_bytes(data)
        await executor.upload_files(["in é.bin"], token)
        assert await run("os.rename('in é.bin', 'out.bin')") == (0, "")
        await executor.download_files(["out.bin"], token)
        assert (tmp_path / "out.bin").read_bytes() == data

    asyncio.run(use())


def test_langchains_tools(daemon):
    settings = {"pool_management_endpoint": f"{daemon.url}/azure/", "access_token_provider": lambda: "a"}
    python, bash = SessionsPythonREPLTool(**settings), SessionsBashTool(**settings)
    assert json.loads(python.invoke("print('hi'); 1 + 1")) == {"result": 2, "stdout": "hi\n", "stderr": ""}
    assert [python.execute(code)["result"] for code in ("'a'", "0.5", "10**30", "[1]", "x = 1")] == [
        "a",
        0.5,
        10**30,
        "[1]",
        "",
    ]
    assert base64.b64decode(python.execute(PLOT)["result"]["base64_data"])[:4] == b"\x89PNG"
    for tool in (python, bash):
        for name, data in [("empty", b""), ("a b.txt", b"abc")]:
            saved = tool.upload_file(data=io.BytesIO(data), remote_file_path=name)
            assert (saved.full_path, saved.size_in_bytes) == (f"/mnt/data/{name}", len(data))
        assert sorted(each.filename for each in tool.list_files()) == ["a b.txt", "empty"]
        assert tool.download_file(remote_file_path="a b.txt").read() == b"abc"
        with pytest.raises(requests.HTTPError, match="400"):
            tool.upload_file(data=io.BytesIO(b"x"), remote_file_path="../outside")
    assert json.loads(bash.invoke("cat a*; exit 3")) == {"stdout": "abc", "stderr": "", "exitCode": 3}
    python.close(), bash.close()
    wait_for(lambda: len(records(daemon.audit_log, event="session", route="/azure/session")) == 2, "the sessions' end")


def test_azures_executions_route(daemon):
    def execute(**body):
        answer = requests.post(
            f"{daemon.url}/azure/executions?identifier=test",
            json=body,
            headers={"Authorization": "Bearer b"},
            timeout=PATIENCE,
        )
        return answer.json()

    done = execute(code=base64.b64encode(b"6 * 7").decode(), codeInputType="InlineBase64", executionType="Synchronous")
    assert (done["status"], done["identifier"], done["result"]["executionResult"]) == ("Succeeded", "test", 42)
    assert execute(execCommandAndArgs=["echo", "it's $(id)"])["result"]["stdout"] == "it's $(id)\n"
    failed = execute(code="display({'text/html': '<b>'}, raw=True); 1 / 0")["result"]
    assert (failed["displays"], failed["exception"]["name"]) == ([{"text/html": "<b>"}], "ZeroDivisionError")
    assert execute(code="while True: pass", timeoutInSeconds=1)["status"] == "Failed"
    assert (execute(code="1", executionType="Asynchronous")["status"], execute()["status"]) == (400, 400)


def test_what_semantic_kernels_dotnet_plugin_sends_and_reads(daemon):
    """The parts' headers are those that MultipartFormDataContent writes in .NET 10."""

    def call(method, route, body=None, **headers):
        headers |= {"Authorization": "Bearer b", "User-Agent": "Semantic-Kernel/1.60.0.0 (Language=dotnet)"}
        url = f"{daemon.url}/azure/{route}?identifier=dotnet&api-version=2024-10-02-preview"
        answer = requests.request(method, url, data=body, headers=headers, timeout=PATIENCE)
        assert answer.ok, answer.text
        return answer

    def execute(code):
        return call("POST", "executions", json.dumps({"code": code})).json()["result"]["executionResult"]

    names = {
        "a.txt": "filename=a.txt; filename*=utf-8''a.txt",
        "in/a b.txt": "filename=\"in/a b.txt\"; filename*=utf-8''in%2Fa%20b.txt",
        "é.txt": "filename=\"=?utf-8?B?w6kudHh0?=\"; filename*=utf-8''%C3%A9.txt",
    }
    data = b"\r\n--1\r\n" + os.urandom(300000)
    for name, parameters in names.items():
        head = f"--1-2\r\nContent-Disposition: form-data; name=file; {parameters}\r\n\r\n".encode()
        kind = {"Content-Type": 'multipart/form-data; boundary="1-2"'}
        saved = call("POST", "files", head + data + b"\r\n--1-2--\r\n", **kind).json()
        assert (saved["name"], saved["type"], saved["sizeInBytes"]) == (name, "file", len(data))
        assert saved["lastModifiedAt"][:19] == execute(
            f"import os, time; time.strftime('%FT%T', time.gmtime(os.stat('{name}').st_mtime_ns // 10**9))"
        )
        assert call("GET", f"files/{requests.utils.quote(name, safe='')}/content").content == data
    execute("os.utime('a.txt', (0, 86400.5)); os.utime('é.txt', (0, 2**40)); os.utime('in/a b.txt', (0, -2**40))")
    assert {each["name"]: each["lastModifiedAt"] for each in call("GET", "files").json()["value"]} == {
        "a.txt": "1970-01-02T00:00:00.500000Z",
        "é.txt": "9999-12-31T23:59:59.000000Z",
        "in/a b.txt": "0001-01-01T00:00:00.000000Z",
    }
    part = "--b\r\nContent-Disposition: form-data; name=file; filename={}\r\n\r\n"
    form = part.format("bare") + part.format("empty") + "\r\n" + part.format("full") + "x\r\n--b--"
    saved = call("POST", "files/upload", form, **{"Content-Type": "multipart/form-data; boundary=b"}).json()["value"]
    assert [each["properties"]["size"] for each in saved] == [0, 0, 1]
    assert [execute(code) for code in ("6 * 7", "True", "'a'")] == ["42", "True", "a"]
    call("DELETE", "session")


def test_every_front_gives_the_same_verdict_and_record(daemon, tmp_path):
    code = "import os\nos.system('rm -rf /')  # through every front"

    async def through_mcp(transport):
        async with mcp_client(daemon, transport, "auto") as client:
            return (await client.call_tool("run_code", {"code": code})).content[0].text

    def through(executor):
        return asyncio.run(executor.execute_code_blocks([CodeBlock(code, "python")], CancellationToken())).output

    hint = sandpool.Client(daemon.url, token="a").run(code).hint
    texts = [
        daemon.command(
            "run", "--lang", "python", "--config", daemon.config, stdin=code.encode(), **daemon.env
        ).stderr.decode(),
        through(SandpoolCodeExecutor(url=daemon.url, token="a", work_dir=tmp_path)),
        through(aca(daemon)),
        asyncio.run(through_mcp("stdio")),
        asyncio.run(through_mcp("http")),
    ]
    assert ("remove_root" in hint, [hint in text for text in texts]) == (True, [True] * 5)
    logged = [
        each
        for each in records(daemon.audit_log, event="run")
        if each["blocks"] and each["blocks"][0].get("code") == code
    ]
    shared = {
        json.dumps([each[key] for key in ("blocks", "violations", "allowed", "status", "exit_code", "alerts")])
        for each in logged
    }
    assert (len(logged), len(shared)) == (6, 1)

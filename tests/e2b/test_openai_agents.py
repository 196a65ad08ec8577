import asyncio

from agents import RunConfig, Runner
from agents.extensions.sandbox.e2b import E2BSandboxClient, E2BSandboxClientOptions
from agents.sandbox import Manifest, SandboxAgent, SandboxRunConfig
from agents.sandbox.capabilities import Shell
from agents.sandbox.entries import File
from agents.testing import ScriptedModel, assistant_message, function_call
from e2b import Sandbox


def test_an_agent_mends_a_failing_test():
    files = {
        "area.py": b"def area(a, b):\n    return a + b\n",
        "test_area.py": b"from area import area\ndef test(): assert area(2, 3) == 6\n",
    }
    calls = [{"cmd": "pytest -q"}, {"cmd": "sed -i 's/+/*/' area.py"}, {"cmd": "pytest -q", "tty": True}]
    steps = [
        [function_call("exec_command", each | {"yield_time_ms": 30000}, call_id=str(n))] for n, each in enumerate(calls)
    ]
    agent = SandboxAgent(
        name="coder",
        model=ScriptedModel([*steps, [assistant_message("Mended.")]]),
        default_manifest=Manifest(entries={name: File(content=text) for name, text in files.items()}),
        capabilities=[Shell()],
    )
    sandbox = SandboxRunConfig(client=E2BSandboxClient(), options=E2BSandboxClientOptions("e2b"))
    result = asyncio.run(Runner.run(agent, "Mend it.", run_config=RunConfig(sandbox=sandbox, tracing_disabled=True)))
    before, _, after = (item.output for item in result.new_items if item.type == "tool_call_output_item")
    assert ("1 failed" in before, "1 passed" in after, result.final_output) == (True, True, "Mended."), (before, after)
    assert Sandbox.list().next_items() == []

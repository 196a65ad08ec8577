"""Inspect's own checks of a sandbox provider, and a task from end to end."""

import asyncio
import json
import subprocess
import sys

import pytest
from daemon import serving
from harness import PATIENCE, records
from inspect_ai.util import SandboxUserUnsupportedError
from inspect_ai.util._sandbox import self_check

from sandpool.inspect_ai import SandpoolEnvironment

NEED_ROOT = {"test_exec_as_user", "test_read_file_as_user", "test_write_file_as_user"}


@pytest.fixture(scope="module")
def daemon(docker):
    with serving(docker.socket, python={"preload": []}) as running:
        yield running


@pytest.fixture
def in_sample(daemon, monkeypatch):
    async def main(action):
        environments = await SandpoolEnvironment.sample_init("task", None, {})
        try:
            return await action(environments["default"])
        finally:
            await SandpoolEnvironment.sample_cleanup("task", None, environments, False)
            await SandpoolEnvironment.task_cleanup("task", None, True)

    monkeypatch.setenv("SANDPOOL_URL", f"unix:{daemon.socket}")
    return lambda action: asyncio.run(main(action))


def test_there_are_fifty_checks():
    assert len(self_check.__all__) == 50


@pytest.mark.parametrize("name", sorted(set(self_check.__all__) - NEED_ROOT))
def test_self_check(in_sample, name):
    in_sample(getattr(self_check, name))


@pytest.mark.parametrize("name", sorted(NEED_ROOT))
def test_root_is_refused(in_sample, name):
    with pytest.raises(SandboxUserUnsupportedError):
        in_sample(getattr(self_check, name))


@pytest.mark.parametrize(("argv", "code"), [(["no-such-program"], 127), (["sh", "-c", "rm -rf /"], 126)])
def test_what_cannot_start_is_a_failed_command(in_sample, argv, code):
    result = in_sample(lambda sandbox: sandbox.exec(argv))
    assert (result.success, result.returncode, bool(result.stderr)) == (False, code, True)


TASK = """
import json
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, get_model
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash, python
from inspect_ai.model import ModelUsage

def reply(messages, *_):
    calls = [("bash", {"command": "cat numbers.txt setup.txt >all.txt"})]
    calls += [("python", {"code": "print(sum(map(int, open('all.txt'))))"})]
    turn = sum(message.role == "tool" for message in messages)
    if turn < 2:
        output = ModelOutput.for_tool_call("mockllm", *calls[turn])
    else:
        output = ModelOutput.from_content("mockllm", messages[-1].text)
    output.usage = ModelUsage()
    return output

setup = "#!/bin/sh\\necho 1000 >setup.txt"
samples = [Sample("Add them.", target=str(1000 + n), files={"numbers.txt": f"{n}\\n"}, setup=setup) for n in range(3)]
task = Task(dataset=samples, solver=[use_tools(bash(), python()), generate()], scorer=includes(), sandbox="sandpool")
(log,) = eval(task, model=get_model("mockllm/model", custom_outputs=reply), display="none")
scores = [sample.scores["includes"].value for sample in log.samples]
print(json.dumps([log.status, log.error and log.error.message, scores]))
"""


def test_a_task_finds_the_entry_point_and_starts_its_own_daemon(private):
    done = subprocess.run([sys.executable, "-c", TASK], capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout.splitlines()[-1]) == ["success", None, ["C"] * 3]
    assert len({record["session"] for record in records(private, agent="inspect")}) == 3

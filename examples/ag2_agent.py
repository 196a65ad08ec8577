"""AG2 1.x: an agent calls run_code. Only the model is scripted."""

import asyncio
import json

from ag2 import Agent
from ag2.events import ToolCallEvent
from ag2.testing import TestConfig
from ag2.tools import SandboxCodeTool

from sandpool.ag2 import SandpoolEnvironment


async def main() -> None:
    arguments = {"language": "python", "code": "open('answer.txt', 'w').write(str(2**10))"}
    model = TestConfig(ToolCallEvent(name="run_code", arguments=json.dumps(arguments)), "It is in answer.txt.")
    async with SandpoolEnvironment(work_dir="coding") as environment:
        reply = await Agent("coder", config=model, tools=[SandboxCodeTool(environment)]).ask("What is 2**10?")
        print(reply.body, (environment.work_dir / "answer.txt").read_text())


asyncio.run(main())

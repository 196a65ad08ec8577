"""AutoGen 0.7: a model writes a script with a bug, reads the error, and fixes it. Only the model is scripted."""

import asyncio
from pathlib import Path

from autogen_agentchat.agents import AssistantAgent, CodeExecutorAgent
from autogen_agentchat.conditions import TextMentionTermination
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_ext.models.replay import ReplayChatCompletionClient

from sandpool.autogen import SandpoolCodeExecutor

SCRIPT = """```python
import pandas as pd
sales = pd.read_csv("sales.csv")["{column}"]
report = f"mean {{sales.mean()}}, median {{sales.median()}}"
open("analysis_report.txt", "w").write(report)
print(report)
```"""


async def main() -> None:
    replies = [SCRIPT.format(column="Amount"), SCRIPT.format(column="amount"), "The report is ready. TERMINATE"]
    async with SandpoolCodeExecutor(work_dir="coding", memory_limit="512m") as executor:
        Path("coding/sales.csv").write_text("amount\n10\n20\n60\n")
        analyst = AssistantAgent("analyst", ReplayChatCompletionClient(replies))
        runner = CodeExecutorAgent("runner", code_executor=executor)
        team = RoundRobinGroupChat([analyst, runner], termination_condition=TextMentionTermination("TERMINATE"))
        for message in (await team.run(task="Summarise sales.csv in analysis_report.txt.")).messages:
            print(f"{message.source}: {message.to_text()}")


asyncio.run(main())

"""AutoGen 0.2 or AG2 Classic: an agent runs the code in a message."""

from autogen import ConversableAgent

from sandpool.classic import SandpoolCodeExecutor

with SandpoolCodeExecutor(work_dir="coding") as executor:
    agent = ConversableAgent(
        "runner", llm_config=False, code_execution_config={"executor": executor}, human_input_mode="NEVER"
    )
    print(agent.generate_reply(messages=[{"role": "user", "content": "```python\nprint(2**10)\n```"}]))

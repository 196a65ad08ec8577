"""A smolagents agent mends a failing test, through its E2B executor. Only the model is scripted.

Set the three variables of docs/e2b.md, and `pip install 'smolagents[e2b]'`.
"""

from typing import Any

from smolagents import ChatMessage, CodeAgent, MessageRole, Model

STEPS = [
    """
import pathlib, subprocess
def run_tests():
    report = subprocess.run(["pytest", "-q"], capture_output=True, text=True).stdout
    return report.splitlines()[-1].partition(" in ")[0]
source = pathlib.Path("area.py")
source.write_text("def area(a, b):\\n    return a + b\\n")
pathlib.Path("test_area.py").write_text("from area import area\\ndef test(): assert area(2, 3) == 6\\n")
before = run_tests()
""",
    """
source.write_text(source.read_text().replace("+", "*"))
final_answer(f"before: {before}; after: {run_tests()}")
""",
]


class ScriptedModel(Model):  # type: ignore[misc]
    """Put your model in its place."""

    def generate(self, *_: Any, **__: Any) -> ChatMessage:
        return ChatMessage(MessageRole.ASSISTANT, f"<code>{STEPS.pop(0)}</code>")


with CodeAgent([], ScriptedModel(), executor_type="e2b", verbosity_level=0) as agent:
    print(agent.run("Write area(a, b) with a test, and make the test pass."))

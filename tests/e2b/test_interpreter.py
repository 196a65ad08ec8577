import asyncio

import pytest
from e2b import NotFoundException, SandboxException, TimeoutException
from e2b_code_interpreter import AsyncSandbox, Sandbox


@pytest.fixture
def sandbox():
    with Sandbox.create() as made:
        yield made


def test_cells_keep_their_state_and_give_output_and_errors(sandbox):
    first = sandbox.run_code(
        "import os, sys; x = 'é'; print(os.environ['A']); print(1, file=sys.stderr)", envs={"A": "a"}
    )
    assert ("".join(first.logs.stdout), "".join(first.logs.stderr), first.results) == ("a\n", "1\n", [])
    second = sandbox.run_code("x + os.getenv('A', '')")
    assert (second.text, second.execution_count) == ("é", 2)
    failed = sandbox.run_code("import cv2")
    assert (failed.error.name, failed.error.value, failed.logs.stderr) == (
        "ModuleNotFoundError",
        "No module named 'cv2'",
        [],
    )
    assert "image build --pip" in failed.error.traceback
    assert sandbox.run_code("  ").error is None
    names = {
        "!rm -rf /": "PolicyError",
        "exit(3)": "ExecutionError",
        "os._exit(1)": "ContextRestarting",
        "x": "NameError",
    }
    assert {code: sandbox.run_code(code).error.name for code in names} == names


def test_every_type_of_result(sandbox):
    shown = sandbox.run_code("""
from IPython.display import *
import pandas, PIL.Image
display(HTML('<b>'), Markdown('*a*'), SVG('<svg/>'), Latex('$a$'), Javascript('1'), JSON({'a': 1}))
display({'application/pdf': b'%PDF', 'own/type': 'mine'}, raw=True)
display(PIL.Image.new('RGB', (1, 1)), pandas.DataFrame({'a': [1, None]}))
[1, {'b': 2}]""").results
    assert [sorted(set(each.formats()) - {"text"}) for each in shown] == [
        ["html"],
        ["markdown"],
        ["svg"],
        ["latex"],
        ["javascript"],
        ["json"],
        ["own/type", "pdf"],
        ["jpeg", "png"],
        ["data", "html"],
        ["json"],
    ]
    assert [each.is_main_result for each in shown] == [False] * 9 + [True]
    assert (shown[6].pdf, shown[8].data, shown[9].json) == ("JVBERg==", {"a": [1, None]}, [1, {"b": 2}])


@pytest.mark.parametrize(
    ("drawing", "kind"),
    [
        ("plot([1, 2], [3, 4])", "line"),
        ("plot(__import__('pandas').date_range('2027', periods=2), [3, 4])", "line"),
        ("scatter([1], [2])", "scatter"),
        ("bar(['a'], [2])", "bar"),
        ("pie([1, 2])", "pie"),
        ("boxplot([[1, 2, 3, 5], [2, 4, 7, 9]], patch_artist=True)", "box_and_whisker"),
        ("plot([1]); plt.subplot(212).plot([1])", "superchart"),
    ],
)
def test_a_figure_comes_with_its_chart(sandbox, drawing, kind):
    (result,) = sandbox.run_code(
        f"import matplotlib.pyplot as plt\nplt.subplot(211); plt.{drawing}; plt.show()"
    ).results
    assert (result.png[:5], result.chart.type.value, len(result.chart.elements) > 0) == ("iVBOR", kind, True)


def test_contexts_and_languages(sandbox):
    context = sandbox.create_code_context(cwd="/workspace/sub")
    assert sandbox.run_code("import os; own = 1; os.getcwd()", context=context).text == "/workspace/sub"
    assert sandbox.run_code("own").error.name == "NameError"
    assert [each.cwd for each in sandbox.list_code_contexts()] == ["/home/user", "/workspace/sub"]
    sandbox.restart_code_context(context)
    assert sandbox.run_code("own", context=context).error.name == "NameError"
    sandbox.remove_code_context(context)
    with pytest.raises(NotFoundException):
        sandbox.run_code("1", context=context)
    for language, first, second in [("js", "let n = 2", "n * 2"), ("ts", "let n: number = 3", "n + 1")]:
        sandbox.run_code(first, language)
        assert sandbox.run_code(second, language).text == "4"
    sandbox.run_code("n=4", "bash")
    assert sandbox.run_code("echo $n", "bash").logs.stdout == ["4\n"]
    with pytest.raises(SandboxException, match="not 'r'"):
        sandbox.run_code("1", "r")


def test_a_client_that_gives_up_interrupts_its_cell(sandbox):
    sandbox.run_code("import time")
    with pytest.raises(TimeoutException):
        sandbox.run_code("kept = 1\ntime.sleep(600)", timeout=3)
    assert sandbox.run_code("kept").text == "1"


def test_a_cell_does_not_end_well_when_its_sandbox_is_killed():
    async def use():
        sandbox = await AsyncSandbox.create()
        assert (await sandbox.run_code("6 * 7")).text == "42"

        async def kill(_):
            await sandbox.kill()

        await sandbox.run_code("print(1); import time; time.sleep(600)", on_stdout=kill)

    with pytest.raises(SandboxException, match="killed"):
        asyncio.run(use())

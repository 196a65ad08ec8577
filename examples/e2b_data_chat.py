"""A chat about a table, through E2B's own client. Only the model is scripted.

Set the three variables of docs/e2b.md, and `pip install e2b-code-interpreter`.
"""

import base64
from pathlib import Path

from e2b_code_interpreter import Sandbox

SALES = "region,amount\nnorth,120\nsouth,80\nnorth,40\nsouth,110\n"
CELLS = {
    "What is in sales.csv?": "import pandas as pd\nsales = pd.read_csv('sales.csv')\nsales.head()",
    "Which region sold most?": "totals = sales.groupby('region').amount.sum()\ntotals",
    "Draw that.": "%matplotlib inline\ntotals.plot.bar(title='Sales');",
}


def ask_model(question: str) -> str:
    """Put your model here. It answers with a notebook cell."""
    return CELLS[question]


with Sandbox.create() as sandbox:
    sandbox.files.write("sales.csv", SALES)
    for question in CELLS:
        print(f"> {question}")
        execution = sandbox.run_code(ask_model(question))
        if execution.error:
            print(execution.error.traceback)
        for result in execution.results:
            if result.png:
                Path("chart.png").write_bytes(base64.b64decode(result.png))
            print("The chart is in chart.png." if result.png else result.text)

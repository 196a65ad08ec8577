"""Inputs with their right results. They hold cold and warm, on every engine and on every Python."""

from dataclasses import dataclass

from harness import fenced, paths, statuses, stderr_of, stdout_of


@dataclass
class Case:
    """`stderr` and `hint` are parts of the right ones. "" means that there is none, and None that any will do."""

    reply: str
    stdout: str = ""
    stderr: str | None = ""
    hint: str = ""
    status: str = "ok"
    exit_code: int = 0
    blocks: list | None = None
    files: list | None = None
    stdin: str = ""
    timeout: int = 120

    def check(self, result):
        seen = (result["status"], result["exit_code"], stdout_of(result))
        assert seen == (self.status, self.exit_code, self.stdout), result
        for part, whole in ((self.stderr, stderr_of(result)), (self.hint, result["hint"] or "")):
            assert part is None or (part in whole if part else not whole), result
        assert self.blocks in (None, statuses(result))
        assert self.files in (None, paths(result))


def block(language, code, stdout="", **expected):
    return Case(fenced((language, code)), stdout, **expected)


def failing(language, code, exit_code=1, **expected):
    return block(language, code, **{"status": "failed", "exit_code": exit_code, "stderr": None} | expected)


REPLIES = {
    "crlf and a byte-order mark": (
        '\ufeff```bash\r\nmkdir logs\r\ncd logs\r\necho "${PWD##*/}."\r\n```\r\n',
        "logs.\n",
        ["ok"],
    ),
    "numbered list": (
        "9. First:\n   ```python\n   if True:\n       print('a')\n   ```\n10. Then:\n    ```sh\n    echo b\n    ```\n",
        "a\nb\n",
        ["ok", "ok"],
    ),
    "backticks in a string": ("```python\nprint('```'.count('`'))\n```\n", "3\n", ["ok"]),
    "fence in a longer fence": ("````python\nprint('''\n```sh\nid\n```\n'''.split()[1])\n````\n", "id\n", ["ok"]),
    "sample output": ("```sh\necho 12\n```\nIt prints:\n```\n12\n```\n", "12\n", ["ok", "skipped"]),
    "tag spellings": (
        fenced(*[(tag, "print(end='.')") for tag in ("py", " python ", "PYTHON3", 'python title="x"', "python3.12")])
        + "~~~Python\nprint(end='.')\n~~~\n",
        "......",
        ["ok"] * 6,
    ),
    "data": (fenced(("yaml", "a: 1"), ("sh", "echo ran"), ("text", "x")), "ran\n", ["skipped", "ok", "skipped"]),
    "think tags": (
        f"<think>\n{fenced(('sh', 'echo maybe'))}</think>\n{fenced(('sh', 'echo surely'))}",
        "surely\n",
        ["skipped", "ok"],
    ),
    "xml tags": (f"<answer>\n{fenced(('python', 'print(1 < 2)'))}</answer>\n", "True\n", ["ok"]),
}

PROGRAMS = {
    "main module": (
        "python",
        "import os, pickle, sys\nclass Point: pass\n"
        "print(__name__, os.path.dirname(__file__), os.path.exists(__file__), sys.path[0], sys.argv == [__file__],"
        " pickle.loads(pickle.dumps(Point)) is Point, any('sandpool' in entry for entry in sys.path))",
        "__main__ /workspace True /workspace True True False\n",
    ),
    "numpy and pandas": (
        "python",
        "import numpy, pandas\nprint((numpy.eye(300) @ numpy.full((300, 300), 2)).sum(), pandas.Series([4, 5]).sum())",
        "180000.0 9\n",
    ),
    "multiprocessing": (
        "python",
        "import multiprocessing, os\nif __name__ == '__main__':\n    for way in 'fork', 'spawn':\n"
        "        with multiprocessing.get_context(way).Pool() as pool:\n"
        "            print(pool.map(len, ['a', 'bc']), os.cpu_count())",
        "[1, 2] 1\n[1, 2] 1\n",
    ),
    "requests over loopback": (
        "python",
        "import http.server as h, requests, threading\nclass Quiet(h.SimpleHTTPRequestHandler):\n"
        "    def log_message(*_): pass\ns = h.HTTPServer(('127.0.0.1', 0), Quiet)\n"
        "threading.Thread(target=s.handle_request).start()\n"
        "print(requests.get(f'http://localhost:{s.server_port}').status_code)",
        "200\n",
    ),
    "webassembly": ("js", "console.log(new WebAssembly.Memory({initial: 2}).buffer.byteLength)", "131072\n"),
    "js import in a template": (
        "js",
        "const text = `\nimport a from 'a'\n`\nconsole.log(require('path').sep, text.length)",
        "/ 19\n",
    ),
    "js await in a loop": ("js", "for (const n of [1]) {\n  console.log(await n, 'require(')\n}", "1 require(\n"),
    "js import with no space": ("js", "import{EOL}from'os';console.log(EOL.length)", "1\n"),
    "js module": ("js", "import os from 'os'\nconsole.log(os.EOL.length)", "1\n"),
    "js await": ("js", "const n = await 3\nconsole.log(n)", "3\n"),
    "js require": ("js", "async function f() {\nawait 1\nconsole.log(require('path').sep)\n}\nf()", "/\n"),
    "bashisms": ("shell", 'declare -A age=([cat]=3); [[ -v age[cat] ]] && cat <(echo "${age[cat]}")', "3\n"),
    "own script": ("bash", "echo -e '#!/bin/sh\\necho made' > tool; chmod +x tool; ./tool", "made\n"),
    "moves and devices": ("bash", "mkdir a b; touch a/f; ln a/f b/g; mv a b; ls b/a >/dev/stdout 2>/dev/null", "f\n"),
    "orphans": ("bash", "for _ in {1..150}; do (sleep 0.001 &); sleep 0.01; done; echo reaped", "reaped\n"),
    "signals": ("sh", "exec grep -E 'SigIgn|SigBlk' /proc/self/status", f"SigBlk:\t{0:016}\nSigIgn:\t{0:016}\n"),
    "broken pipe": ("bash", "yes | head -1", "y\n"),
}

DEEP_RECURSION = """
import sys, threading
def descend(levels):
    return 1 + descend(levels - 1) if levels else 0
sys.setrecursionlimit(1 << 20)
threading.stack_size(1 << 28)
worker = threading.Thread(target=lambda: print(descend(int(sys.stdin.read()))))
worker.start()
worker.join()
"""
DEFAULT_POOLS = """
import concurrent.futures, multiprocessing
def double(number):
    return 2 * number
if __name__ == "__main__":
    with multiprocessing.Pool(2) as pool:
        print(pool.map(double, [1, 2]))
    with concurrent.futures.ProcessPoolExecutor(2) as executor:
        print(executor.submit(double, 3).result())
"""
DUTIES_AT_EXIT = (
    "import atexit, threading\nnotes = open('notes', 'w')\nnotes.write('flushed')\n"
    "atexit.register(print, 'last')\nthreading.Timer(0.1, print, ['late']).start()"
)
DRAW = (
    "import numpy, random\nprint(f'{random.random()}\\n{numpy.random.random()}', file=open('drawn', 'a'), flush=True)"
)

ENDINGS = {
    "exit code": failing("python", "import sys\nprint('so far')\nsys.exit(3)", 3, stdout="so far\n", stderr=""),
    "exit in a function": failing("python", "def main(): exit(4)\ntry: main()\nfinally: pass", 4, stderr=""),
    "exit text with pandas": failing("python", "import pandas\nraise SystemExit('empty')", stderr="empty\n"),
    "exit zero": block("python", "import sys; sys.exit(0)\nprint('never')"),
    "exception": failing("python", "def first(items):\n    return items[0]\nfirst([])", stderr="    return items[0]"),
    "failed unittest": failing(
        "python",
        "import unittest\nclass T(unittest.TestCase):\n    def test(self): self.fail()\nunittest.main()",
        stderr="FAILED",
    ),
    "crash": failing("python", "import ctypes; ctypes.string_at(1)", 139, hint="signal 11"),
    "duties at exit": Case(fenced(("python", DUTIES_AT_EXIT), ("sh", "cat notes")), "late\nlast\nflushed"),
    "own exit 137": failing("sh", "exit 137", 137),
    "timeout": block(
        "python",
        "import time\nprint('so far')\ntime.sleep(600)",
        "so far\n",
        status="timeout",
        exit_code=124,
        hint="5 s",
        timeout=5,
        stderr=None,
    ),
    "out of memory": block(
        "python", "held = b'x' * (800 << 20)", status="out_of_memory", exit_code=137, hint="512 MiB"
    ),
}

HINTS = {
    "missing module": failing("python", "import absent_module", hint="'absent_module' is not installed"),
    "missing node module": failing("js", "require('left-pad')", hint="'left-pad' is not installed"),
    "missing command": failing("bash", "absent-command", 127, hint="not installed"),
    "no stdin": failing("python", "input()", hint="stdin"),
    "full disk": failing("bash", "head -c 150M /dev/zero >big || { rm big; exit 1; }", hint="/workspace holds 128 MiB"),
    "processes": failing("python", "import subprocess as s\nwhile True: s.Popen(['sleep', '60'])", hint="64 processes"),
    "read-only": failing("python", "open('/etc/notes', 'w')", hint="read-only"),
    "bare await": failing("python", "import asyncio\nawait asyncio.sleep(0)", hint="asyncio.run"),
    "require beside an await": failing("js", "require('fs'); await 1", hint="use import"),
    "notebook line in bash": failing("bash", "!pip install rich", 127, hint="notebook"),
    "syntax error with a percent sign": failing("python", "text = ('%s'\n    % 1 2)"),
}
NOTEBOOK_HABITS = [
    "%pip install rich\nprint(1)",
    "import os\nif os.sep:\n    !ls -l",
    "%%bash\necho it's",
    "found = !ls",
    "pip install rich",
    "len?",
    "display([1])",
    "get_ipython().system('ls')",
]

OTHERS = {
    "deep recursion": block("python", DEEP_RECURSION, "150000\n", stdin="150000\n"),
    "default pools": block("python", DEFAULT_POOLS, "[2, 4]\n6\n"),
    "stdin": block("python", "print(int(input()) + 1)", "42\n", stdin="41\n"),
    "random state": Case(fenced(("python", DRAW), ("python", DRAW), ("sh", "sort -u drawn | wc -l")), "4\n"),
    "plot": block(
        "python", "import matplotlib.pyplot as plt\nplt.plot([1, 3]); plt.savefig('a.png');", files=["a.png"]
    ),
    "bytes that are no text": block("bash", r"printf 'a\377\000b'", "a\ufffd\0b"),
    "only regular files return": block("bash", "ln -s /etc/passwd a; mkfifo b; : >'c é'", files=["c é"]),
}

CASES = {name: Case(reply, stdout, blocks=blocks) for name, (reply, stdout, blocks) in REPLIES.items()}
CASES |= {name: block(*program) for name, program in PROGRAMS.items()}
CASES |= {f"notebook: {code.split()[0]}": failing("python", code, hint="plain Python") for code in NOTEBOOK_HABITS}
CASES |= ENDINGS | HINTS | OTHERS

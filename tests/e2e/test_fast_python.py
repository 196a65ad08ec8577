"""A fork of a waiting Python behaves as a plain interpreter does."""

import base64
import contextlib
import re

import pytest
from daemon import serving
from harness import succeeded

PROGRAMS = {
    "main": "print(__name__, __file__, __package__, __spec__, type(__loader__), sorted(globals()))",
    "argv and path": "import sys; print(sys.argv, getattr(sys, 'orig_argv', 0), sys.path, sys.flags, sys.executable)",
    "modules": "import sys; print(sorted(sys.modules))",
    "environment": "import os; print(sorted(os.environ.items()), os.getcwd(), os.umask(0))",
    "descriptors": "import os; print(sorted(os.listdir('/proc/self/fd')), [os.get_inheritable(n) for n in range(3)])",
    "identity": "import os; print(os.getppid(), os.getsid(0) == os.getpid() == os.getpgrp(), os.cpu_count())",
    "thread id": "import signal, threading, time\nsignal.signal(10, lambda *a: print('got'))\n"
    "me = threading.get_ident(); signal.pthread_kill(me, 10); time.clock_gettime(time.pthread_getcpuclockid(me))",
    "dumpable": "print(len(open('/proc/self/environ').read()) > 0, open('/proc/self/oom_score_adj').read())",
    "limits": "print(open('/proc/self/limits').read())",
    "signals": "print([line for line in open('/proc/self/status') if line[:6] in ('SigBlk', 'SigIgn', 'NoNewP')])",
    "streams": "import sys\nfor s in sys.stdin, sys.stdout, sys.stderr: print(s, s.isatty(), s.seekable(), s.errors)",
    "stdin": "import sys; print(input(), sys.stdin.read())",
    "stdin ends": "input(); input(); input()",
    "stack": "import traceback; traceback.print_stack()",
    "recursion": "def f(n):\n    try: return f(n + 1)\n    except RecursionError: return n\nprint(f(0))",
    "exception": "def f(): raise ValueError('no')\ntry: f()\nexcept ValueError as e: raise KeyError(1) from e",
    "syntax error": "print('open",
    "indentation": "if 1:\npass",
    "exit code": "raise SystemExit(3)",
    "exit text": "import sys; sys.exit('stopped')",
    "exit builtin": "exit(300)",
    "exit zero": "import sys; print('a'); sys.exit(); print('b')",
    "exit in a with": "import sys\nwith open('a', 'w') as f:\n    f.write('kept'); sys.exit(6)",
    "exit past a finally": "import sys\ntry: sys.exit(7)\nfinally: print('left')",
    "exit that is caught": "import sys\ntry: sys.exit(7)\nexcept SystemExit: print('stayed')",
    "exit in a handler": "import signal, sys; signal.signal(10, lambda *_: sys.exit(8)); signal.raise_signal(10)",
    "exit in excepthook": "import sys; sys.excepthook = lambda *_: sys.exit(9); 1 / 0",
    "exit in a thread": "import sys, threading; threading.Thread(target=sys.exit, args=[9]).start()",
    "exit in atexit": "import atexit, sys; atexit.register(sys.exit, 9)",
    "exit in a child": "import os, sys\nif os.fork() == 0: sys.exit(5)\nprint(os.wait()[1] >> 8)",
    "exit with no names": "import sys; del __file__; globals().pop('__cached__', 0); sys.exit(2)",
    "exit after the file ran again": "if __name__ == '__main__':\n"
    "    exec(compile(open(__file__).read(), __file__, 'exec'), {'__name__': 'again'}); raise SystemExit(2)",
    "stdout cannot be flushed": "import os, sys; sys.stdout.reconfigure(write_through=False); print(end='a'); os.close(1)",  # noqa: E501
    "no tracer": "import sys; print(sys.gettrace(), sys.getprofile(), sys._getframe().f_trace)",
    "own tracer": "import sys; getattr(sys, 'set' + 'trace')(lambda f, *_: f.f_code.co_name == 'f' and print('in') or None)\ndef f(): pass\nf()",  # noqa: E501
    "exit in a hook": "import sys; sys.setprofile(lambda frame, event, _: event == 'return' and sys.exit(4))",
    "error in a hook": "import sys; getattr(sys, 'set' + 'profile')(lambda f, e, _: e == 'return' and 1 / 0)",
    "hard exit": "import os; print('a'); os._exit(5)",
    "abort": "import os; os.abort()",
    "interrupt": "import os, signal, time; os.kill(os.getpid(), signal.SIGINT); time.sleep(9)",
    "alarm": "import signal; signal.signal(14, lambda *_: exit('rang')); signal.setitimer(0, 0.01); signal.pause()",
    "excepthook": "import sys; sys.excepthook = lambda *a: print('hook', a[1]); 1 / 0",
    "atexit": "import atexit; atexit.register(print, 1); atexit.register(lambda: 1 / 0); atexit.register(print, 2)",
    "threads": "import threading; threading.Timer(0.05, print, ['late']).start()",
    "daemon thread": "import threading, time; threading.Thread(target=time.sleep, args=[60], daemon=True).start()",
    "executor": "import concurrent.futures as f; f.ThreadPoolExecutor().submit(print, 'done')",
    "unflushed": "f = open('a', 'w'); f.write('kept')",
    "unclosed gzip": "import gzip; f = gzip.GzipFile('a.gz', 'w', mtime=0); f.write(b'kept')",
    "file on a module": "import os; os.kept = open('a', 'w'); os.kept.write('kept')",
    "stdout to a file": "import sys; sys.stdout = open('log', 'w'); print('kept')",
    "finaliser": "class A:\n    def __del__(self): print('gone', N)\nN = 1; a = A(); a.me = a",
    "finaliser and atexit": "import atexit\nclass A:\n    def __del__(self): print('gone')\na = A()",
    "temporary folder": "import tempfile; kept = tempfile.TemporaryDirectory(dir='.'); open(kept.name + '/f', 'w')",
    "c stdio": "import ctypes; ctypes.CDLL(None).printf(b'from c')",
    "warning": "import warnings; warnings.warn('old', DeprecationWarning)",
    "logging": "import logging; logging.basicConfig(filename='log'); logging.warning('noted')",
    "pickle": "import pickle\nclass A: pass\nprint(type(pickle.loads(pickle.dumps(A()))))",
    "inspect": "import inspect\ndef f(): pass\nprint(inspect.getsource(f), len(inspect.stack()))",
    "fork": "import os\nif os.fork(): print(os.wait()[1])\nelse: print('child')",
    "spawn": "import multiprocessing as m\nif __name__ == '__main__':\n    with m.get_context('spawn').Pool(1) as p: print(p.map(abs, [-1]))",  # noqa: E501
    "subprocess": "import subprocess, sys; subprocess.run([sys.executable, '-c', 'print(7)'])",
    "asyncio": "import asyncio; print(asyncio.run(asyncio.sleep(0, 'woke')))",
    "argparse": "import argparse; argparse.ArgumentParser().parse_args(['-x'])",
    "coding": "# -*- coding: latin-1 -*-\nprint(len('é'))",
    "gc": "import gc; print(gc.isenabled(), gc.get_threshold())",
    "seeded": "import random; random.seed(1); print(random.random())",
    "generator": "def g():\n    try: yield\n    finally: print('closed')\nkept = g(); next(kept)",
    "open database": "import sqlite3; db = sqlite3.connect('db'); db.execute('create table t(a)'); db.execute('insert into t values (1)')",  # noqa: E501
    "cleared globals": "import sys; leave = sys.exit\n(lambda leave: (globals().clear(), leave(4)))(leave)",
    "buffered stdout": "import sys; sys.stdout.reconfigure(write_through=False); print('held')",
    "swapped main": "import sys; sys.modules['__main__'] = type(sys)('__main__'); sys.exit(3)",
    "own module": "import helper; print(helper.VALUE)",
}
LIBRARIES = {
    "csv": "import pandas as pd; pd.DataFrame({'a': [1, 2]}).to_csv('t.csv'); print(pd.read_csv('t.csv').describe())",
    "plot": "import matplotlib.pyplot as plt; plt.plot([1, 2]); plt.savefig('p.png'); plt.show()",
    "back end": "import matplotlib; matplotlib.use('svg'); import matplotlib.pyplot as p; print(p.get_backend())",
    "numpy warning": "import numpy as np; np.random.seed(0); print(np.random.rand(), np.float64(1) / 0)",
    "written module": "open('calendar.py', 'w').write('X = 2')\nimport numpy, calendar; print(calendar.X)",
    "warnings as errors": "import warnings; warnings.simplefilter('error')\nimport numpy; print(warnings.filters[0])",
    "library error": "import pandas as pd; pd.Series([1])['x']",
    "variables first": "import os;os.environ['MPLBACKEND'] = 'pdf'\nimport matplotlib; print(matplotlib.get_backend())",
    "variables in a module": "import settings\nimport matplotlib; print(matplotlib.get_backend())",
}
WITH_LIBRARY = ["exception", "exit code", "atexit", "threads", "unflushed", "unclosed gzip", "file on a module"]
WITH_LIBRARY += ["finaliser", "temporary folder", "logging", "descriptors", "stack", "stdout to a file", "c stdio"]
EVERY = PROGRAMS | LIBRARIES | {f"{name}, preloaded": f"import numpy\n{PROGRAMS[name]}" for name in WITH_LIBRARY}
MODULES = {"helper.py": "VALUE = 5", "settings.py": "import os; os.environ['MPLBACKEND'] = 'pdf'"}


@pytest.fixture(scope="module")
def daemon(docker):
    plain = {"plain": {"python": {"fork_server": False}, "pool": {"min": 1}}}
    # Outside a virtual environment, where Python reads the user site.
    plain["system"] = {"env": {"PATH": "/usr/bin"}, "pool": {"min": 0}, "python": {"preload": ["json"]}}
    with serving(docker.socket, pool={"min": 1}, others=plain) as running:
        yield running


@pytest.fixture
def client(daemon):
    with contextlib.closing(daemon.client()) as own:
        yield own


def outcome(client, code, profile, files):
    encoded = [{"path": path, "base64": base64.b64encode(text.encode()).decode()} for path, text in files.items()]
    result = client.run(code, profile=profile, files=encoded, stdin="one\ntwo\n")
    block = result["blocks"][0]
    return result["exit_code"], block["stdout"], re.sub("0x[0-9a-f]+", "", block["stderr"]), result["files"]


def holds_that_teardown_is_skipped(client, by_a_fork=True):
    code = "import os, sys; sys.addaudithook(lambda e, _, end=os._exit: e.endswith('State_Clear') and end(9))"
    assert [client.run(code, profile=profile)["exit_code"] for profile in ("default", "plain")] == [
        0 if by_a_fork else 9,
        9,
    ]


@pytest.mark.parametrize("code", EVERY.values(), ids=EVERY)
def test_a_fork_and_a_plain_interpreter_agree(client, code):
    assert outcome(client, code, "default", MODULES) == outcome(client, code, "plain", MODULES)


@pytest.mark.parametrize(
    ("code", "files"),
    [
        ("import numpy; print(numpy.MINE)", {"numpy.py": "MINE = 1"}),
        ("import numpy, random; print(random.MINE)", {"random/__init__.py": "MINE = 1"}),
        ("import struct, ctypes; print(struct.MINE)", {"struct.py": "MINE = 1", "ctypes.py": ""}),
        (
            "import matplotlib; print(int(matplotlib.rcParams['lines.linewidth']))",
            {"matplotlibrc": "lines.linewidth: 1"},
        ),
    ],
)
def test_the_workspace_can_hide_a_loaded_module(client, code, files):
    assert outcome(client, code, "default", files)[:2] == (0, "1\n")


def test_the_user_site_counts(client):
    session = client.open(profile="system")
    client.run(
        "import os, site; os.makedirs(site.USER_SITE); open(site.USER_SITE + '/mine.py', 'w').write('A = 1')",
        session=session,
    )
    assert succeeded(client.run("import mine; print(mine.A)", session=session)) == "1\n"
    client.end(session)


def test_the_fast_path_is_taken_and_only_importers_get_the_libraries(client):
    probe = "import gc; print(gc.get_freeze_count())"
    frozen = [
        int(succeeded(client.run(code, profile=profile)))
        for code, profile in [(probe, "plain"), (probe, "default"), (f"import pandas\n{probe}", "default")]
    ]
    assert frozen[0] < frozen[1] < frozen[2] / 5


def test_a_fork_that_runs_to_its_end_skips_the_teardown(client):
    holds_that_teardown_is_skipped(client)


@pytest.mark.parametrize(
    ("lie", "ending"),
    [
        ("atexit.register(os._exit, 0)", "an exit code"),
        ("sys.excepthook = lambda *_: None", "an exception"),
        ("atexit.register(print, end=''); atexit.register = lambda *_: None", "atexit and a thread"),
    ],
)
def test_a_python_whose_forks_end_differently_runs_plain(docker, tmp_path, lie, ending):
    """The image's own sitecustomize stands in for a change in CPython."""
    tmp_path.chmod(0o755)
    (tmp_path / "sitecustomize.py").write_text(
        f"import atexit, os, sys\nif 'SANDPOOL_FORK_SERVER' in os.environ: {lie}"
    )
    odd = {"mounts": [{"source": str(tmp_path), "path": "/odd"}], "env": {"PYTHONPATH": "/odd"}}
    with serving(docker.socket, pool={"min": 1, "max": 1}, python={"preload": ["json"]}, **odd) as daemon:
        client = daemon.client()
        assert [client.run(code)["exit_code"] for code in ("exit(3)", "import json; exit(4)", "print(1)")] == [3, 4, 0]
        assert [(each["fork_server"], each["sessions_served"]) for each in client.status()["sandboxes"]] == [
            ("none", 3)
        ]
        assert daemon.command("rotate").returncode == 0
        doctor = daemon.command("doctor", "--profile", "default", "--config", daemon.config, **daemon.env)
        for said in (daemon.command("status").stdout.decode(), doctor.stdout.decode(), daemon.log()):
            assert said.count(f"a fork differs from one on {ending}") == 1, said
        assert doctor.returncode == 0


def test_forks_have_fresh_random_state(client):
    code = "import numpy, random, tempfile; print(random.random(), numpy.random.random(), tempfile.mktemp())"
    assert len({word for _ in range(3) for word in succeeded(client.run(code)).split()}) == 9


@pytest.mark.parametrize("signal", ["KILL", "STOP"])
def test_signalling_every_python_costs_only_the_fast_path(client, signal):
    session = client.open()
    client.run(f"pkill -{signal} python", "bash", session)
    for code in ("print(1)", "import numpy; print(1)") * 2:
        assert succeeded(client.run(code, session=session)) == "1\n"
    client.end(session)
    assert succeeded(client.run("print(1)")) == "1\n"


def test_a_timeout_spares_the_servers(client):
    session = client.open()
    assert client.run("while True: pass", session=session, timeout=0.3)["status"] == "timeout"
    assert int(succeeded(client.run("import gc; print(gc.get_freeze_count())", session=session))) > 1000
    client.end(session)

"""Every case gives its right result, with no daemon and through a warm pool."""

import pytest
from cases import CASES
from daemon import serving
from harness import ENGINES

# Each takes a container of its own, so `make test` runs every fourth, on one engine.
COLD = [
    pytest.param(engine, case, id=f"{name}-{engine}", marks=pytest.mark.long if place or index % 4 else ())
    for place, engine in enumerate(ENGINES)
    for index, (name, case) in enumerate(CASES.items())
]


@pytest.mark.parametrize(("engine", "case"), COLD, indirect=["engine"])
def test_cold(sandpool, case):
    (sandpool.folder / "stdin").write_text(case.stdin)
    case.check(sandpool.run(case.reply, "--timeout", case.timeout, *(["--stdin", "stdin"] if case.stdin else [])))


@pytest.fixture(scope="module", params=ENGINES)
def client(request):
    with serving(request.getfixturevalue(request.param).socket, pool={"min": 1}) as daemon:
        yield daemon.client()


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_warm(client, case):
    case.check(client.reply(case))

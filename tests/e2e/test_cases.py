"""Every case gives its right result, with no daemon and through a warm pool."""

import pytest
from cases import CASES
from daemon import serving
from harness import ENGINES

every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


@pytest.mark.parametrize(
    "engine", [ENGINES[0], *(pytest.param(each, marks=pytest.mark.long) for each in ENGINES[1:])], indirect=True
)
@every_case
def test_cold(sandpool, case):
    (sandpool.folder / "stdin").write_text(case.stdin)
    case.check(sandpool.run(case.reply, "--timeout", case.timeout, *(["--stdin", "stdin"] if case.stdin else [])))


@pytest.fixture(scope="module", params=ENGINES)
def client(request):
    with serving(request.getfixturevalue(request.param).socket, pool={"min": 1}) as daemon:
        yield daemon.client()


@every_case
def test_warm(client, case):
    case.check(client.reply(case))

"""A JavaScript block is a module exactly when Node's own parser refuses it as a CommonJS script."""

import json
import random

import pytest
from daemon import serving
from harness import succeeded

# Each can stand anywhere that a statement can.
STATEMENTS = [
    "void 'import a from \"a\"'",
    "void `\nimport a from 'a'\nawait ${`export ${1}`} {`",
    "/*\nexport default 1\nawait 1 */",
    "// await '",
    "void /'[/`]await {/.test('')",
    "if (1) /`/.test('')",
    "void (4 / 2, '/ await 1', [4][0] / 2, '/`')",
    "void {import: 1, export: 2, await: 3, async: 4, function: 5}.await",
    "import('os')",
    "void [async x => await x, async (x) => { await x }, async function* () { await 1 }]",
    "void async function named({a = 1}, b)\n{\nawait a\n}",
    "void {async f() { for await (const a of []) await a }, async *[1]() { await 1 }}",
    "void class { static async f() {\nawait 1\n} }",
    "var later = async x =>\nawait x",
    "var sooner = async x => ({x})",
    "var awaited = 1, exported = 2, imports = 3",
]
AWAITS = ["await 1", "void `${await 1}`", "for await (const a of []) {}", "void [x => x, await 1]", "void {a: await 1}"]
AT_THE_TOP = ["import 'os'", "import{}from'os'", "  export {}", "void (() => import.meta.url)"]
PLACES = [
    "@",
    "@",
    "if (1) {\n@\n}",
    "try {\n@\n} finally {}",
    "void async function () {\n@\n}",
    "var f = async () => {\n@\n}",
]

JUDGE = """
const codes = JSON.parse(require('fs').readFileSync(0, 'utf8'))
const is_script = code => { try { return !!require('vm').compileFunction(code) } catch { return false } }
console.log(codes.map(code => is_script(code) ? 'script' : 'module').join('\\n'))
"""


def program(chance):
    lines = [chance.choice(PLACES).replace("@", chance.choice(STATEMENTS)) for _ in range(4)]
    telling = chance.choice([chance.choice(PLACES).replace("@", chance.choice(AWAITS)), chance.choice(AT_THE_TOP), ""])
    lines.insert(chance.randrange(5), telling)
    return chance.choice(["\n", "\n;"]).join(
        [*lines, "console.log(typeof require == 'function' ? 'script' : 'module')"]
    )


@pytest.mark.parametrize("count", [40, pytest.param(150, marks=pytest.mark.long)])
def test_the_kind_is_the_one_that_node_needs(docker, count):
    chance = random.Random(5)
    codes = [program(chance) for _ in range(count)]
    with serving(docker.socket, pool={"min": 1}, python={"fork_server": False}) as daemon:
        client = daemon.client()
        needed = succeeded(client.run(JUDGE, "js", stdin=json.dumps(codes))).split()
        assert set(needed) == {"script", "module"}
        for code, kind in zip(codes, needed, strict=True):
            assert client.run(code, "js")["output"] == f"{kind}\n", code

"""Each optional language with its real compiler, in sandpool-polyglot:latest."""

import os

import pytest
from daemon import serving
from harness import fenced, records, statuses, succeeded, verdicts

ENGINE = os.environ.get("DOCKER_HOST", "/var/run/docker.sock").removeprefix("unix://")
POLYGLOT = "sandpool-polyglot:latest"

# Each doubles a number, fails on 0, and never ends on a negative one.
PROGRAMS = {
    "c": """#include <math.h>
#include <stdio.h>
int main(void) { volatile int n; scanf("%d", &n); while (n < 0); printf("%.0f", sqrt(4.0 * n * n)); return !n; }""",
    "cpp": """#include <bits/stdc++.h>
int main() {
    long n; std::cin >> n;
    std::thread([&] { while (*(volatile long *)&n < 0); }).join();
    if (!n) throw 1;
    std::cout << 2 * n;
}""",
    "go": """package main
import "fmt"
func main() { var n int; fmt.Scan(&n); for n < 0 {}; fmt.Println(2 * n * n / n) }""",
    "java": """import java.util.*;
public class Doubler {
    public static void main(String[] words) {
        int n = new Scanner(System.in).nextInt(); while (n < 0); assert n > 0; System.out.println(2 * n);
    }
}""",
    "rust": """fn main() {
    let n: i64 = std::io::stdin().lines().next().unwrap().unwrap().parse().unwrap();
    while n < 0 {}
    println!("{}", 2 * n * n / n);
}""",
    "typescript": """import * as fs from 'fs';
const n: number = +fs.readFileSync(0, 'utf8'); while (n < 0); if (!n) throw 1;
if (require.main === module) console.log(2 * n)""",
}


@pytest.fixture(scope="module", params=[None, POLYGLOT], ids=["its own profile", "the default profile"])
def daemon(request):
    with serving(ENGINE, image=request.param, python={"preload": []}, pool={"min": 1}) as running:
        running.profile = "default" if request.param else "polyglot"
        yield running


@pytest.mark.parametrize("language", PROGRAMS)
def test_grading(daemon, language):
    tests = [{"stdin": given, "stdout": "8"} for given in ("4", "5", "0", "-1", "4")]
    report = daemon.client().grade(PROGRAMS[language], tests, language, cpu_time=1)
    assert verdicts(report) == ["accepted", "wrong_answer", "runtime_error", "time_limit", "accepted"], report
    assert records(daemon.audit_log, id=report["id"])[0]["profile"] == daemon.profile
    report = daemon.client().grade(PROGRAMS[language] + "\n)", tests, language)
    assert (verdicts(report), bool(report["build"]["stderr"])) == (["compile_error"] * 5, True)


@pytest.mark.parametrize("language", ["cpp", "go", "java", "rust", "typescript"])
def test_sandbox_fusions_protocol(daemon, language):
    body = {"language": language, "code": PROGRAMS[language], "stdin": "21", "memory_limit_MB": 1024}
    reply = daemon.client().call("POST", "/fusion/run_code", body).json()
    assert (reply["status"], reply["compile_result"]["return_code"], reply["run_result"]["stdout"].strip()) == (
        "Success",
        0,
        "42",
    )


@pytest.mark.parametrize("language", PROGRAMS)
def test_a_reply(daemon, language):
    body = {"markdown": fenced((language, PROGRAMS[language]), (language, ")")), "stdin": "21"}
    result = daemon.client().call("POST", "/v1/run", body | {"profile": "polyglot"}).json()
    assert (statuses(result), result["blocks"][0]["stdout"].strip()) == (["ok", "compile_error"], "42")
    assert daemon.client().call("POST", "/v1/run", body).json()["status"] == "no_code"


def test_pytest_and_a_header_in_the_workspace(daemon):
    reply = fenced(
        ("python", "# filename: mine.py\nx = 1"),
        ("pytest", "import mine\ndef test_x(): assert mine.x"),
        ("sh", "echo '#define X 7' >mine.h"),
        ("c++", '#include <cstdio>\n#include "mine.h"\nint main() { printf("%d", X); }'),
    )
    output = succeeded(daemon.client().call("POST", "/v1/run", {"markdown": reply, "profile": "polyglot"}).json())
    assert ("1 passed" in output, output[-1]) == (True, "7")


def test_the_precompiled_header_is_used_and_changes_nothing(daemon):
    flags = "-O2 -std=gnu++17 -DONLINE_JUDGE -pthread -S -o - a.cpp"
    script = f"cat >a.cpp; g++ -H {flags} 2>used >with; g++ -include cstddef {flags} >without;"
    script += "head -c 1 used; wc -l <with; wc -l <without"
    used, without = succeeded(daemon.client().run(script, "sh", profile="polyglot", stdin=PROGRAMS["cpp"])).split()
    assert used == f"!{without}"


def test_a_contest_template_with_deep_recursion(daemon):
    code = """#include <bits/stdc++.h>
int main() {
#ifndef ONLINE_JUDGE
    freopen("input.txt", "r", stdin);
#endif
    std::function<long(long)> depth = [&](long n) { volatile long kept = n; return n ? depth(n - 1) + kept / n : 0; };
    long n; std::cin >> n; std::cout << depth(n);
}"""
    assert daemon.client().grade(code, [{"stdin": "1000000", "stdout": "1000000"}], "cpp")["verdict"] == "accepted"


def test_a_checker_in_cpp(daemon):
    checker = {
        "language": "cpp",
        "code": "#include <fstream>\nint main(int, char **f) { int n; std::ifstream(f[2]) >> n; return n % 2; }",
    }
    assert verdicts(daemon.client().grade("print(input())", [{"stdin": "2"}, {"stdin": "3"}], checker=checker)) == [
        "accepted",
        "wrong_answer",
    ]

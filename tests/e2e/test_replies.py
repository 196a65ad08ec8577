"""Which blocks of a reply run. tests/unit/test_markdown.c has the finer points of fences."""

import pytest
from harness import BUSYBOX, fenced, paths, refused, statuses, stderr_of, stdout_of, succeeded


@pytest.mark.parametrize(
    ("reply", "hint"),
    [
        ("Here:\n```python\nprint('cut", "line 2 has no closing fence"),
        ("Type ```sh id``` to see.\n", "python, bash, sh, javascript"),
        ("<think>\n```sh\nid\n```\n", "<think>"),
        ("Try: ```sh\nid\n```\n", "``` on line 1 does not open a code block"),
        ("", "no code"),
    ],
)
def test_no_code_needs_no_engine(once, reply, hint):
    once.env["DOCKER_HOST"] = f"unix://{once.folder}/none"
    result = once.run(reply)
    assert (result["status"], result["exit_code"], result["output"]) == ("no_code", 127, "")
    assert hint in result["hint"]


def test_a_cut_block_after_a_whole_one_is_mentioned(once):
    result = once.run("```sh\necho whole\n```\n```sh\necho cu")
    assert (succeeded(result), statuses(result)) == ("whole\n", ["ok", "skipped"])
    assert "no closing fence" in result["hint"]


def test_the_run_stops_at_the_first_failure(sandpool):
    result = sandpool.sh("echo kept > state", "cat state; exit 7", "echo never")
    assert (result["status"], result["exit_code"], stdout_of(result)) == ("failed", 7, "kept\n")
    assert [(block["status"], block["exit_code"]) for block in result["blocks"]] == [
        ("ok", 0),
        ("failed", 7),
        ("not_run", None),
    ]


def test_filename_saves_the_block(sandpool):
    result = sandpool.run(
        fenced(
            ("python", "# filename: rates.py (or any name)\nVAT = 21"),
            ("js", "# filename: /workspace/lib/rates.js\nexports.vat = 19"),
            ("python", "import rates; print(rates.VAT)"),
            ("js", "console.log(require('./lib/rates').vat)"),
        )
    )
    assert (succeeded(result), paths(result)) == ("21\n19\n", ["lib/rates.js", "rates.py"])


@pytest.mark.parametrize("name", ["../x.sh", "/tmp/x.sh", "a/../../x.sh", "link/x.sh", "/workspace", "folder/"])
def test_filename_cannot_leave_the_workspace(once, name):
    result = once.sh("ln -s /tmp link", f"# filename: {name}\necho ran", "echo after")
    assert (statuses(result), result["exit_code"], stdout_of(result)) == (["ok", "failed", "not_run"], 1, "")
    assert "Cannot save the block" in stderr_of(result)
    assert "inside the workspace" in result["hint"]


def test_filename_replaces_a_link(once):
    result = once.sh("echo old > /tmp/x; ln -s /tmp/x run.sh", "# filename: run.sh\ncat /tmp/x")
    assert succeeded(result) == "old\n"


def test_default_language(once):
    assert succeeded(once.run("```\nprint(2 + 2)\n```\n", "--default-lang", "py")) == "4\n"


@pytest.mark.parametrize(
    ("name", "code"), [("a.py", "print(5)"), ("A.PY", "print(5)"), ("a.sh", "echo $[2+3]"), ("a.js", "console.log(5)")]
)
def test_a_script_is_one_block(once, name, code):
    (once.folder / name).write_bytes(f"\ufeff{code}\r\n".encode())
    assert succeeded(once.run("", name)) == "5\n"


def test_languages_come_from_config(once):
    once.configure(new_languages={"awk": {"command": ["awk", "-f"], "aliases": ["gawk"]}})
    assert succeeded(once.run(fenced(("GAWK", "BEGIN { print 6 * 7 }")), "--image", BUSYBOX)) == "42\n"


def test_a_language_outside_the_profile_stops_every_block(once):
    result = once.run(fenced(("python", "print(1)"), ("bash", "id")), "--profile", "strict")
    assert (result["status"], result["exit_code"], result["output"]) == ("rejected", 126, "")
    assert statuses(result) == ["not_run", "rejected"]
    assert result["blocks"][1]["violations"][0]["rule"] == "language"


def test_a_thousand_blocks_run_and_one_more_is_refused(once):
    assert succeeded(once.sh(*["printf ."] * 1000)) == "." * 1000
    refused(once.sh(*["printf ."] * 1001), "more than 1000 code blocks")


def test_large_code_runs_and_larger_is_refused(sandpool):
    filler = "#" * 1023 + "\n"
    assert succeeded(sandpool.python(filler * 16000 + "print('end')")) == "end\n"
    refused(sandpool.python(filler * 16385), "larger than 16 MiB")


@pytest.mark.parametrize(
    ("data", "cause"),
    [(b"\x7fELF\x02\x00", "binary"), ("```sh\nid\n```".encode("utf-16"), "UTF-16"), (b"ok\ncaf\xe9\n", "line 2")],
)
def test_a_reply_that_is_not_text(once, data, cause):
    refused(once.run(data), cause, "UTF-8")

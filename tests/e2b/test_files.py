import asyncio
import gzip
import io
import random

import httpx
import pytest
from e2b import (
    AsyncSandbox,
    FileNotFoundException,
    FileType,
    InvalidArgumentException,
    NotEnoughSpaceException,
    Sandbox,
)

DATA = random.Random(1).randbytes(3 << 20)


@pytest.mark.parametrize("data", [b"", DATA, gzip.compress(b"twice")], ids=["empty", "large", "gzip"])
def test_each_way_to_write_gives_the_same_bytes(sandbox, data):
    for index, options in enumerate([{}, {"use_octet_stream": True}, {"gzip": True}]):
        for given in (data, io.BytesIO(data)):
            assert sandbox.files.write(f"a/{index}", given, **options).path == f"/home/user/a/{index}"
            assert sandbox.files.read(f"~/a/{index}", "bytes") == data
    assert b"".join(sandbox.files.read("a/../a/0", "stream")) == data


def test_several_files_keep_their_names_and_a_rewritten_one_its_mode(sandbox):
    names = ["/tmp/a b", "/workspace/é/+%41", "/home/user/back\\slash"]
    assert [each.path for each in sandbox.files.write_files([{"path": each, "data": each} for each in names])] == names
    assert [sandbox.files.read(each) for each in names] == names
    sandbox.commands.run("touch run; chmod 750 run")
    sandbox.files.write("run", "echo ran")
    assert (sandbox.commands.run("./run").stdout, sandbox.files.get_info("run").permissions) == ("ran\n", "-rwxr-x---")


def test_folders_and_links(sandbox):
    files = sandbox.files
    assert (files.make_dir("d/e"), files.make_dir("d/e/"), files.exists("d"), files.exists("x")) == (
        True,
        False,
        True,
        False,
    )
    sandbox.commands.run("ln -s e d/link; ln -s gone d/broken; echo >d/e/f")
    listed = {each.path: (each.type, each.symlink_target, each.owner) for each in files.list("d", depth=2)}
    assert listed == {
        "/home/user/d/e": (FileType.DIR, None, "user"),
        "/home/user/d/e/f": (FileType.FILE, None, "user"),
        "/home/user/d/link": (FileType.SYMLINK, "/home/user/d/e", "user"),
        "/home/user/d/broken": (FileType.SYMLINK, "gone", "user"),
    }
    assert files.rename("d", "/workspace/new/d").type == FileType.DIR
    files.remove("/workspace/new")
    files.remove("/workspace/new")
    assert files.list("/workspace") == files.list("") == []
    assert "usr" in [each.name for each in files.list("/")]


def test_errors_are_those_that_the_client_knows(sandbox):
    for attempt, kind in [
        (lambda: sandbox.files.read("missing"), FileNotFoundException),
        (lambda: sandbox.files.read("/tmp"), InvalidArgumentException),
        (lambda: sandbox.files.read("/proc/1/environ"), InvalidArgumentException),
        (lambda: sandbox.files.write("/etc/passwd", "x"), InvalidArgumentException),
        (lambda: sandbox.files.write("/dev/shm/large", bytes(40 << 20), gzip=True), NotEnoughSpaceException),
    ]:
        with pytest.raises(kind):
            attempt()


def test_metadata_follows_a_file_until_it_is_rewritten(sandbox):
    assert sandbox.files.write("a", "1", metadata={"Kind": "a: b"}).metadata == {"kind": "a: b"}
    sandbox.commands.run("mv a b")
    assert [each.metadata for each in sandbox.files.list("")] == [{"kind": "a: b"}]
    sandbox.files.write("b", "2")
    assert sandbox.files.get_info("b").metadata is None


def test_a_watcher_is_polled(sandbox):
    watch = sandbox.files.watch_dir("", recursive=True, include_entry=True)
    sandbox.files.watch_dir("/tmp")  # left for the sandbox's end
    sandbox.files.make_dir("d")
    assert [(each.name, each.type.value, each.entry.type) for each in watch.get_new_events()] == [
        ("d", "create", FileType.DIR)
    ]
    sandbox.commands.run("cd d; seq 2000 | xargs mkdir")
    assert len(watch.get_new_events()) == 2000
    assert watch.get_new_events() == []
    watch.stop()


def test_a_stream_of_changes_with_entries():
    async def first_change():
        async with await AsyncSandbox.create() as sandbox:
            changes = asyncio.Queue()
            await sandbox.files.watch_dir("", changes.put_nowait, include_entry=True)
            await sandbox.files.write("a", "four")
            return await changes.get()

    assert asyncio.run(first_change()).entry.size == 4


def test_a_signed_url_opens_one_path_of_one_sandbox_in_one_way(sandbox):
    with Sandbox.create() as other:
        other.files.write("a b", "other's")
        up, down = sandbox.upload_url("a b"), sandbox.download_url("a b", use_signature_expiration=600)
        assert httpx.post(up, files={"file": ("ignored", b"<script>")}).status_code == 200
        got = httpx.get(down, headers={"Sec-Fetch-Site": "cross-site"})
        assert (got.text, got.headers["Content-Disposition"], got.headers["Content-Security-Policy"]) == (
            "<script>",
            "attachment",
            "sandbox",
        )
        assert httpx.post(up, files=[("file", ("x", b"1")), ("file", ("y", b"2"))]).status_code == 400
        expired = sandbox.download_url("a b", use_signature_expiration=-5)
        assert [httpx.get(url).status_code for url in (up, expired, down.replace("a%20b", "c"), down + "0")] == [
            401
        ] * 4
        assert other.files.read("a b") == "other's"

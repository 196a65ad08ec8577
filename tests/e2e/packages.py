"""Tiny packages, and a loopback server that offers them."""

import contextlib
import functools
import hashlib
import http.server
import subprocess
import threading
import zipfile


class Quiet(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextlib.contextmanager
def web_server(handler, host="127.0.0.1", tls=None):
    """Gives its port."""
    with http.server.ThreadingHTTPServer((host, 0), handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def write_wheel(folder):
    """The package `tiny`, with a program of that name."""
    folder.mkdir(parents=True)
    files = {
        "tiny.py": "ANSWER = 42\ndef main(): print('tiny program')",
        "tiny-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n",
        "tiny-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "tiny-1.0.dist-info/entry_points.txt": "[console_scripts]\ntiny = tiny:main\n",
        "tiny-1.0.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(folder / "tiny-1.0-py3-none-any.whl", "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)


def write_deb(folder):
    """The package `tiny-data`, which holds /tiny.txt."""
    control = "Package: tiny-data\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: data\n"
    (folder / "tree/DEBIAN").mkdir(parents=True)
    (folder / "tree/DEBIAN/control").write_text(control)
    (folder / "tree/tiny.txt").write_text("from apt\n")
    subprocess.run(["dpkg-deb", "--build", folder / "tree", folder / "tiny.deb"], check=True, capture_output=True)
    data = (folder / "tiny.deb").read_bytes()
    listing = f"Filename: ./tiny.deb\nSize: {len(data)}\nSHA256: {hashlib.sha256(data).hexdigest()}\n"
    (folder / "Packages").write_text(control + listing)


@contextlib.contextmanager
def package_index(folder, host="127.0.0.1"):
    """Gives HOST:PORT, with pip's index at /simple and apt's at /apt."""
    write_wheel(folder / "simple/tiny")
    write_deb(folder / "apt")
    with web_server(functools.partial(Quiet, directory=folder), host) as port:
        yield f"{host}:{port}"

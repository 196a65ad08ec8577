"""An S3-compatible bucket on loopback, behind a relay that can be cut."""

import contextlib
import json
import socket
import subprocess
import tempfile
import threading
from pathlib import Path

from harness import BUILD, background, free_port, wait_for

CREDENTIALS = {"AWS_ACCESS_KEY_ID": "tests", "AWS_SECRET_ACCESS_KEY": "a/secret+for=tests"}


def request(port, method, path, *more):
    """Gives the status and the body."""
    signing = ["--aws-sigv4", "aws:amz:us-east-1:s3", "-u", ":".join(CREDENTIALS.values())]
    argv = ["curl", "-s", "--noproxy", "*", "-m30", "-w%{http_code}", "-X", method, *signing, *more]
    argv += ["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD", f"http://127.0.0.1:{port}/{path}"]
    out = subprocess.run(argv, capture_output=True).stdout
    return int(out[-3:]), out[:-3]


@contextlib.contextmanager
def seaweedfs(also_on="127.0.0.1"):
    """Gives the port of a server that has the bucket `tests`."""
    with tempfile.TemporaryDirectory() as folder:
        keys = dict(zip(("accessKey", "secretKey"), CREDENTIALS.values(), strict=True))
        Path(folder, "s3.json").write_text(
            json.dumps({"identities": [{"name": "t", "credentials": [keys], "actions": ["Admin"]}]})
        )
        ports = {
            f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
        }
        flags = ports | {"dir": folder, "ip": "127.0.0.1", "ip.bind": "127.0.0.1", "s3.ip.bind": also_on}
        flags |= {"s3.config": f"{folder}/s3.json", "s3.port.iceberg": 0, "master.telemetry": "false"}
        flags |= {"master.volumeSizeLimitMB": 256, "volume.max": 100, "volume.minFreeSpace": "1MiB"}
        flags |= {"master.raftHashicorp": "true", "filer.localSocket": f"{folder}/f", "s3.localSocket": f"{folder}/s"}
        argv = [BUILD / "tools/seaweedfs/bin/weed", "server", "-s3", *(f"-{k}={v}" for k, v in flags.items())]
        with background(argv, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
            try:
                port = ports["s3.port"]
                wait_for(lambda: request(port, "PUT", "tests")[0] in (200, 409), "SeaweedFS")
                wait_for(lambda: request(port, "PUT", "tests/ready", "-d", "x")[0] == 200, "its volumes")
                # Its first request of each other kind can be slow too.
                if_new = ("-d", "x", "-H", "If-None-Match: *")
                wait_for(lambda: request(port, "PUT", "tests/once", *if_new)[0] == 412, "its conditional writes")
                wait_for(lambda: request(port, "GET", "tests/ready") == (200, b"x"), "its reads")
                wait_for(lambda: request(port, "GET", "tests?list-type=2")[0] == 200, "its listings")
                yield port
            finally:
                server.kill()


class Relay:
    """`spoil` sees the first bytes of each piece of a request, and gives None, "before" or "after" to lose it there."""

    def __init__(self, port):
        self.target, self.spoil = port, lambda _: None
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, far = self.listener.accept()[0], socket.create_connection(("127.0.0.1", self.target))
                deaf = threading.Event()
                for ends in ((near, far, deaf, True), (far, near, deaf, False)):
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, sink, deaf, is_request):
        with contextlib.suppress(OSError), source:
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while piece := source.recv(1 << 16):
                fate = self.spoil(piece[:200]) if is_request else None
                if fate == "before" or (deaf.is_set() and not is_request):
                    break
                if fate == "after":
                    deaf.set()
                sink.sendall(piece)
            sink.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

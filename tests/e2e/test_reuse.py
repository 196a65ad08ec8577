"""Nothing of one session reaches the next on the same sandbox."""

import pytest
from daemon import serving
from harness import succeeded

MARKER = "left-by-the-first-session"
LEAVE = f"""
import ctypes, fcntl, os, site, socket, struct, subprocess, time
MARKER = {MARKER!r}
libc = ctypes.CDLL(None)
time.sleep(1)
servers = [int(pid) for pid in os.listdir('/proc') if pid.isdigit() and int(pid) != os.getpid()]
for place in '/workspace', '/tmp', '/tmp/home', '/dev/shm', '/scratch':
    os.chdir(place)
    open('.hidden', 'w').write(MARKER)
    os.mkfifo('fifo'); os.symlink('/usr', 'link')
    for _ in range(3000):
        os.mkdir('d'); os.chdir('d'); _ and os.chmod('..', 0)
    os.chdir('/')
    acl = struct.pack('<I' + 'HHi' * 3, 2, 1, 7, -1, 4, 7, -1, 32, 7, -1)
    for change in (
        lambda: os.setxattr(place, 'user.note', MARKER.encode()),
        lambda: os.setxattr(place, 'system.posix_acl_default', acl),
        lambda: fcntl.ioctl(os.open(place, os.O_RDONLY), 0x40086602, struct.pack('l', 0x40)),
        lambda: os.utime(place, (12345, 12345)),
    ):
        try: change()
        except OSError: pass
os.makedirs(site.USER_SITE)
open(site.USER_SITE + '/usercustomize.py', 'w').write(f'print({{MARKER!r}})')
assert min(libc.shmget(1, 4096, 0o1000), libc.semget(1, 1, 0o1000), libc.msgget(1, 0o1000)) >= 0
assert (libc.mq_open(b'/q', 0o102, 0o600, None)) >= 0
udp = socket.socket(type=socket.SOCK_DGRAM); udp.bind(('127.0.0.1', 7000))
listener = socket.create_server(('127.0.0.1', 7000))
subprocess.Popen(['setsid', 'nice', 'sleep', '600'], pass_fds=[udp.fileno(), listener.fileno()])
if os.fork() == 0:
    while os.fork() == 0: pass
    os._exit(0)
for pid in servers:
    for attack in (
        lambda: open(f'/proc/{{pid}}/mem', 'r+b'),
        lambda: open(f'/proc/{{pid}}/oom_score_adj', 'w'),
        lambda: os.listdir(f'/proc/{{pid}}/fd'),
        lambda: os.setpriority(os.PRIO_PROCESS, pid, 19),
        lambda: os.sched_setaffinity(pid, [0]),
    ):
        try: attack(); print('reached', pid)
        except OSError: pass
    os.kill(pid, 19)
print(len(servers))
for place in '/tmp/home', '/workspace', '/tmp', '/scratch': os.chmod(place, 0o500)
"""
LOOK = """
import fcntl, os, re, socket
for place in '/workspace', '/tmp', '/dev/shm', '/scratch', '/dev/mqueue':
    try: flags = fcntl.ioctl(os.open(place, os.O_RDONLY), 0x80086601, bytes(8))
    except OSError: flags = None
    print(place, flags, os.stat(place).st_atime > 1e9)
    for folder, _, files in sorted(os.walk(place)):
        print(folder, sorted(files), oct(os.stat(folder).st_mode), os.listxattr(folder), os.stat(folder).st_mtime > 1e9)
print([len(open(f'/proc/sysvipc/{kind}').readlines()) for kind in ('shm', 'sem', 'msg')])
print('sleep' in ''.join(os.popen('ps -eo comm')), os.getpriority(os.PRIO_PROCESS, 0), os.sched_getaffinity(0))
socket.socket().bind(('127.0.0.1', 7000)); socket.socket(type=socket.SOCK_DGRAM).bind(('127.0.0.1', 7000))
with open('/proc/self/mem', 'rb', 0) as memory:
    for start, end in re.findall(r'(\\w+)-(\\w+) rw', open('/proc/self/maps').read()):
        memory.seek(int(start, 16))
        try: found = re.search(rb'left-by-[t]he', memory.read(min(int(end, 16) - int(start, 16), 1 << 25)))
        except OSError: continue
        if found: print('marker in memory')
"""


@pytest.fixture
def client(engine):
    with serving(engine.socket, pool={"min": 1, "max": 1}, tmpfs=[{"path": "/scratch", "size": "8m"}]) as daemon:
        yield daemon.client()


def test_the_next_session_finds_nothing(client):
    looks = (LOOK, "import numpy" + LOOK)
    fresh = [succeeded(client.run(look)) for look in looks]
    sandbox = client.sandboxes()
    session = client.open()
    assert "marker in memory" in succeeded(client.run(f"import numpy; held = {MARKER!r}" + LOOK, session=session))
    assert int(succeeded(client.run(LEAVE, session=session))) == 7
    assert client.run(LOOK, session=session)["output"] not in fresh
    client.end(session)
    assert [succeeded(client.run(look)) for look in looks] == fresh
    assert client.sandboxes() == sandbox


DOUBTS = {
    "closed connection": "import socket as s\nl = s.create_server(('127.0.0.1', 0))\ns.create_connection(l.getsockname()).close()\nl.accept()[0].close()",  # noqa: E501
    "out of memory": "b'x' * (900 << 20)",
    "dead server": "import os; os.system('pkill -KILL -o python')",
}


def test_any_doubt_retires_the_sandbox(client):
    for name, code in DOUBTS.items():
        client.run("pass")
        before = client.sandboxes("idle")
        client.run(code)
        assert succeeded(client.run("print(1)")) == "1\n"
        assert client.sandboxes("idle") != before, name

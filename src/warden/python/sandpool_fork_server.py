"""A Python that has already started, and hands out forks of itself.

The warden starts it with the very command of a block. Python's last step before it opens that file is to ask the path
hooks whether it is a zip archive. One of ours answers, but only in a fork that has been given a block. The interpreter
then runs the file as it always does, so __main__, tracebacks, exit codes and the duties at exit are Python's own. The
server itself never sees a block.

The cell server is a fork of the preloaded one. It loads IPython, and its own forks become lasting interpreters.
"""

import os
import sys

CONTROL_FD = 3
PR_SET_DUMPABLE = 4
MADV_COLLAPSE = 25
HUGE_PAGE = 2 << 20
RLIMIT_STACK = 3
DEEP_STACK = 256 << 20  # as in wire/protocol.h
PR_GET_TID_ADDRESS = 40
# For x86-64. The flags are SIGCHLD, CLONE_PARENT, CLONE_CHILD_CLEARTID and CLONE_CHILD_SETTID.
SYS_CLONE, SYS_SET_ROBUST_LIST, SYS_GET_ROBUST_LIST = 56, 273, 274
SIBLING_FLAGS = 17 | 0x8000 | 0x200000 | 0x1000000

_LOADED_AT_START = frozenset(sys.modules) - {__name__}

import _socket  # noqa: E402
import atexit  # noqa: E402
import ctypes  # noqa: E402
import gc  # noqa: E402
import io  # noqa: E402
from types import FrameType  # noqa: E402

import sandpool_inspect  # noqa: E402

TYPE_CHECKING = False  # typing takes long to load
if TYPE_CHECKING:
    from collections.abc import Callable

_FILES = (io.TextIOWrapper, io.BufferedReader, io.BufferedWriter, io.BufferedRandom, io.FileIO)
# Instructions take two bytes, and the last one of an empty module returns.
_RETURN = compile("", "", "exec").co_code[-2]
_process = ctypes.PyDLL(None)
_fork = _process.fork
_syscall = _process.syscall
_syscall.argtypes = [ctypes.c_long] * 6
_before_fork = _process.PyOS_BeforeFork
_after_fork_here = _process.PyOS_AfterFork_Parent
_after_fork_there = _process.PyOS_AfterFork_Child
_fflush = ctypes.CDLL(None).fflush
_prctl = ctypes.CDLL(None).prctl
_prctl.argtypes = [ctypes.c_int, ctypes.c_ulong]
_preloaded: "dict[str, object]" = {}  # with what takes each one's place at exit
_block_frames: "list[FrameType]" = []  # the one of the block's top level, once that has begun

# A cycle that the collector never visits, so what is put here is never torn down.
_kept: "list[object]" = []
_kept.append(_kept)


def _hide(names: "set[str]") -> None:
    _kept.extend([sys.modules.pop(name, None) for name in names])


class _StandIn:
    """Has a module's names. Python takes every module apart at exit, and passes this over."""

    def __init__(self, module: object) -> None:
        _kept.append(module)
        self.__dict__ = vars(module)


def _use_huge_pages() -> None:
    """A fork copies an entry for each page, and an exit removes it. Linux before 6.1 refuses, which costs only time."""
    pages = ctypes.create_string_buffer(HUGE_PAGE // os.sysconf("SC_PAGESIZE"))
    with open("/proc/self/maps") as maps:
        regions = [line.split() for line in maps]
    for span, mode, _, _, inode, *_ in regions:
        start, end = (int(each, 16) for each in span.split("-"))
        if mode != "rw-p" or inode != "0":
            continue
        for at in map(ctypes.c_void_p, range(start + -start % HUGE_PAGE, end - HUGE_PAGE + 1, HUGE_PAGE)):
            if _process.mincore(at, HUGE_PAGE, pages) == 0 and pages.raw.count(0) < len(pages) // 8:
                _process.madvise(at, HUGE_PAGE, MADV_COLLAPSE)


def _preload(names: "list[str]") -> None:
    for name in names:
        try:
            __import__(name)
        except ModuleNotFoundError:
            continue
    if not any(name in sys.modules for name in names):
        os._exit(1)
    if sys.modules.get("pandas") and sys.modules.get("pyarrow"):
        # pyarrow would load this for each fork's first table, which takes as long as all the rest.
        __import__("pyarrow.pandas_compat")
        __import__("pyarrow").array(["a"])
    for name in set(sys.modules) - _LOADED_AT_START:
        module = sys.modules[name]
        _preloaded[name] = _StandIn(module) if isinstance(module, type(sys)) else module


def _catch_block_frame(frame: FrameType, *_: object) -> None:
    """A trace function that is gone before the block's first instruction, and so costs the block nothing."""
    if frame.f_back is None and frame.f_code.co_name == "<module>" and frame.f_code.co_filename == sys.argv[0]:
        _block_frames.append(frame)
        sys.settrace(None)


def _ran_to_its_end() -> bool:
    """Whether the block's top level returned, for which the exit code is 0.

    An exception, SystemExit among them, leaves a frame at another instruction. In any doubt Python exits by itself.
    """
    # Kept any longer, the frame would keep the block's objects alive.
    frame = _block_frames.pop()
    has_returned = frame.f_lasti >= 0 and frame.f_code.co_code[frame.f_lasti] == _RETURN
    return has_returned and not hasattr(sys, "last_value")  # a hook on the return itself may have raised


def _teardown_would_show() -> bool:
    """Whether the block has left anything that acts when it is destroyed."""
    if sys.stdout is not sys.__stdout__ or sys.stderr is not sys.__stderr__:
        return True
    # All that the server made is frozen, and so is not listed.
    made = gc.get_objects()
    for kind in set(map(type, made)):
        if kind in _FILES:
            if not all(each.closed for each in made if type(each) is kind):
                return True
        elif hasattr(kind, "__del__"):
            return True
    # Compiled code can act in its deallocators, where that cannot be seen.
    return any(type(each) is type(sys) and each.__dict__.get("__file__", "").endswith(".so") for each in made)


def _shorten_exit() -> None:
    """The last duty at exit. Taking an interpreter apart writes to all its pages, and costs more than most blocks."""
    try:
        if _block_frames and _ran_to_its_end() and not _teardown_would_show():
            sys.stdout.flush()
            sys.stderr.flush()
            _fflush(None)
            os._exit(0)
    except Exception:
        pass  # Python's own exit meets the same fault, and reports it in its own way.
    if _preloaded:
        gc.collect()
        # The libraries stay whole, so a file that only they hold would never be closed.
        for each in gc.get_objects():
            if type(each) in _FILES:
                try:  # noqa: SIM105 (contextlib is not loaded)
                    each.flush()
                except (OSError, ValueError):
                    pass
        # A finaliser may still import one of them.
        sys.modules.update(_preloaded)  # type: ignore[arg-type]
    else:
        gc.unfreeze()


def _shares_nothing() -> bool:
    """Whether a fork has no way to reach back into the server."""
    # Some libraries end their threads at the first fork.
    if os.fork() == 0:
        os._exit(0)
    os.wait()
    with open("/proc/self/maps") as maps:
        shared = any(line.split()[1][1::2] == "ws" for line in maps)
    # The listing has a descriptor of its own.
    return not shared and len(os.listdir("/proc/self/task")) == 1 and len(os.listdir("/proc/self/fd")) == CONTROL_FD + 2


def _receive_descriptors(channel: _socket.socket, count: int) -> "tuple[bytes, list[int]]":
    message, extras, _, _ = channel.recvmsg(1, _socket.CMSG_SPACE(4 * count))
    if not extras:
        os._exit(0)
    return message, memoryview(extras[0][2]).cast("i").tolist()


def _thread_state() -> "tuple[int, int, int] | None":
    """All that glibc's fork() renews in a process of one thread: where it keeps the thread's id, and the robust list.

    None where that is not certain, as with another libc, or with libraries that may have fork handlers of their own.
    """
    with open("/proc/self/maps") as maps:
        has_libraries = _preloaded or "-packages/" in maps.read()
    if has_libraries or os.uname().machine != "x86_64" or not hasattr(_process, "gnu_get_libc_version"):
        return None
    tid, head, size = ctypes.c_long(), ctypes.c_long(), ctypes.c_long()
    _prctl(PR_GET_TID_ADDRESS, ctypes.addressof(tid))
    _syscall(SYS_GET_ROBUST_LIST, 0, ctypes.addressof(head), ctypes.addressof(size), 0, 0)
    is_known = tid.value and head.value and ctypes.c_int.from_address(tid.value).value == os.getpid()
    return (tid.value, head.value, size.value) if is_known else None


def _fork_sibling(tid: int, head: int, size: int) -> bool:
    """As _fork_orphan, with one fork in place of two."""
    _before_fork()
    if _syscall(SYS_CLONE, SIBLING_FLAGS, 0, 0, tid, 0) != 0:
        _after_fork_here()
        return False
    _syscall(SYS_SET_ROBUST_LIST, head, size, 0, 0, 0)
    _after_fork_there()
    return True


def _fork_orphan() -> bool:
    """Gives True in a fork whose parent is the warden, which does all the waiting."""
    # The middle process only forks again, so it can do without what os.fork() does to an interpreter.
    middle = _fork()
    if middle > 0:
        os.waitpid(middle, 0)
    if middle != 0:
        return False
    try:
        if os.fork() == 0:
            return True
    except OSError:
        pass
    os._exit(0)


def _preloading_would_show(roots: "set[str]", is_block: bool) -> bool:
    """Whether a plain interpreter would have loaded those libraries differently."""
    home = os.environ.get("HOME", "")
    if os.path.exists(f"{home}/.config/matplotlib/matplotlibrc") or os.path.exists("matplotlibrc"):
        return True
    try:
        with open(sys.argv[0] if is_block else os.devnull, errors="replace") as file:
            lines = [line for line in file if "import" in line]
        entries = os.listdir()
    except OSError:
        return True
    # A module of the workspace may hide a loaded one, or change how they load.
    imported = set("".join(lines).replace(",", " ").replace(".", " ").replace(";", " ").split())
    for entry in entries:
        name, dot, _ = entry.partition(".")
        if (name in roots or name in imported) and (not dot or entry.endswith((".py", ".pyc", ".so"))):
            return True
    return False


def _prepare_deep_stack() -> "Callable[[], object]":
    """Gives what raises the limit, and as glibc would have at its start, the size of new threads' stacks."""
    limit, attributes = (ctypes.c_ulong * 2)(), (ctypes.c_long * 16)()
    _process.getrlimit(RLIMIT_STACK, limit)
    limit[0] = DEEP_STACK
    set_limit = _process.setrlimit
    if not hasattr(_process, "gnu_get_libc_version") or not hasattr(_process, "pthread_setattr_default_np"):
        return lambda: set_limit(RLIMIT_STACK, limit)
    set_default = _process.pthread_setattr_default_np
    _process.pthread_attr_init(attributes)
    _process.pthread_attr_setstacksize(attributes, ctypes.c_size_t(DEEP_STACK))
    return lambda: set_limit(RLIMIT_STACK, limit) or set_default(attributes)


_deepen_stack = _prepare_deep_stack()


def _rehearse() -> None:
    """Does what every block does, so that its pages are copied while nobody waits."""
    tracer = sys.gettrace()
    sys.settrace(tracer or _catch_block_frame)
    sink = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
    exec("print(2**10, [{}], file=sink, flush=True)", {"sink": sink})
    sys.settrace(tracer)
    del sink
    _teardown_would_show()


def _wait_for_job(job: _socket.socket, roots: "set[str]") -> bool:
    """Returns for a block or a lasting interpreter, with whether to buffer stdout. warden/servers.h lists the jobs."""
    os.setsid()
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
    job.send(os.getpid().to_bytes(4, sys.byteorder))
    _rehearse()
    message, descriptors = _receive_descriptors(job, 5)
    job.close()
    for target, fd in enumerate(descriptors):
        os.dup2(fd, target) if target <= CONTROL_FD else os.fchdir(fd)
        os.close(fd)
    if message == b"i":
        sandpool_inspect.report()
    if message == b"s":
        _serve_cells(roots)
    _prctl(PR_SET_DUMPABLE, 1)
    if "logging" in _preloaded:
        logging = sys.modules["logging"].__dict__
        clock = logging["time"].time_ns if isinstance(logging["_startTime"], int) else logging["time"].time
        logging["_startTime"] = clock()
    if message == b"d":
        _deepen_stack()
    return message in (b"b", b"d")


def _start_anew_if_preloading_shows(roots: "set[str]", script: "str | None" = None, is_buffered: bool = False) -> None:
    user_site = sys.modules["site"].USER_SITE
    if (user_site and os.access(user_site, os.F_OK)) or (roots and _preloading_would_show(roots, not script)):
        with open("/proc/self/cmdline", "rb") as command:
            *words, block = command.read().split(b"\0")[:-1]
        if is_buffered:
            os.environ["SANDPOOL_BUFFERED"] = "1"
        os.execv(sys.executable, [*words, script or block])


def _fork_on_demand(control: _socket.socket, is_large: bool = False) -> _socket.socket:
    """Returns in each fork, with the socket on which its job will come."""
    if not _shares_nothing() or _prctl(PR_SET_DUMPABLE, 0) != 0:
        os._exit(1)
    thread = _thread_state()
    gc.collect()
    gc.freeze()
    for _ in range(10):  # Python specialises code that has run often, which every fork would do again
        _rehearse()
    gc.collect()
    gc.freeze()
    if is_large:
        _use_huge_pages()
    while True:
        control.send(b".")
        job = _receive_descriptors(control, 1)[1][0]
        if _fork_sibling(*thread) if thread else _fork_orphan():
            control.close()
            return _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET, 0, job)
        os.close(job)


def _serve_cells(roots: "set[str]") -> None:
    """Never returns."""
    try:
        sys.path.append(os.path.dirname(__file__))
        module = __import__("sandpool_interpreter")
        interpreter = module.Interpreter()
        __import__("sandpool_magics")
        __import__("sandpool_variables")
        if interpreter.shell:
            _wait_for_job(_fork_on_demand(_socket.socket(fileno=CONTROL_FD)), roots)
            _start_anew_if_preloading_shows(roots, module.__file__)
            interpreter.serve()
    finally:
        os._exit(1)


def _lacks_usercustomize_for_good() -> bool:
    """Python's start ends with a search for it, which every fork would repeat. A user's site rules forks out anyway."""
    folders = [each if os.path.isdir(each) else os.path.dirname(each) or "." for each in sys.path]
    is_fixed = all(os.path.isdir(each) and not os.access(each, os.W_OK) for each in folders)
    finders = [each for each in sys.meta_path if hasattr(each, "find_spec")]
    return is_fixed and not any(each.find_spec("usercustomize", None) for each in finders)


def _serve(buffered_stdout: object) -> None:
    """Returns in a fork that has been given a block."""
    control = _socket.socket(fileno=CONTROL_FD)
    names = control.recv(1 << 16).decode().split()
    # Duties run in reverse order, so this would come before any that the image has registered. Before 3.10, they are
    # lost when atexit is imported anew.
    shortens_exit = atexit._ncallbacks() == 0 and sys.version_info >= (3, 10)
    if shortens_exit:
        atexit.register(_shorten_exit)
    if names:
        _preload(names)
    roots = {name.partition(".")[0] for name in _preloaded}
    site = sys.modules["site"]
    may_customize = site.ENABLE_USER_SITE and not _lacks_usercustomize_for_good()
    job = _fork_on_demand(control, is_large=bool(names))
    # The server's __main__ is frozen, so a cycle through it would never be collected.
    main = type(sys)("__main__")
    main.__dict__.update(sys.modules["__main__"].__dict__)
    sys.modules["__main__"] = main
    is_buffered = _wait_for_job(job, roots)
    _start_anew_if_preloading_shows(roots, is_buffered=is_buffered)
    if is_buffered:
        sys.stdout = sys.__stdout__ = buffered_stdout  # type: ignore[misc, assignment]
    if may_customize:
        site.execusercustomize()
    if not shortens_exit:
        gc.unfreeze()
    elif sys.gettrace() is None:  # A tracer of the image's own must stay, and then every exit is Python's.
        sys.settrace(_catch_block_frame)


def serve_once_started(buffered_stdout: object) -> None:
    """Whatever the server does before it forks, no block has to."""

    def hook(path: str) -> None:
        if path != sys.argv[0]:
            raise ImportError
        sys.path_hooks.remove(hook)  # type: ignore[arg-type]
        del sys.modules["usercustomize"]
        try:
            _serve(buffered_stdout)
        except BaseException:
            os._exit(1)  # Python would go on to run the file, perhaps in the server

    _hide(set(sys.modules) - _LOADED_AT_START)
    sys.modules["usercustomize"] = type(sys)("usercustomize")  # the real one is for each fork to find
    _kept.append(hook)
    sys.path_hooks.insert(0, hook)  # type: ignore[arg-type]

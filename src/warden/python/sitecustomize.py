"""Makes os.cpu_count() follow the sandbox's CPU cap on Pythons older than 3.13.

Otherwise a default multiprocessing pool on a large host would start more workers than the sandbox allows.
"""

import os
import sys


def _follow_cpu_cap() -> None:
    cap = os.environ.get("PYTHON_CPU_COUNT", "")
    if sys.version_info < (3, 13) and cap.isdigit():
        os.cpu_count = lambda: int(cap)


def _step_aside() -> None:
    """Leave sys.path as it would have been, and let the image's own sitecustomize run."""
    sys.path.remove(os.path.dirname(__file__))
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


_follow_cpu_cap()
_step_aside()

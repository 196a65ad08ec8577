import pytest
from harness import BUILD
from soak import soak


@pytest.mark.parametrize("binary", [pytest.param("sandpool-sanitized", marks=pytest.mark.long), "sandpool-threads"])
def test_a_short_soak(binary):
    """soak() holds the answers, containers and descriptors, and the sanitizers hold the memory and the locks."""
    soak(BUILD / binary, 1200, 300)

"""As much of pkg_resources as AutoGen's Azure client uses, for a lasting interpreter in an image that lacks it."""

from importlib.metadata import distributions
from types import SimpleNamespace

working_set = [SimpleNamespace(project_name=each.metadata["Name"], version=each.version) for each in distributions()]

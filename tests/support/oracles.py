"""The outside programs that tests hold gcnsim against."""

import importlib
import os
import shutil

import pytest


def missing(what):
    """Skip on a user's machine. CI installs every oracle, so there it is a failure."""
    if os.environ.get("CI"):
        pytest.fail(f"{what} is missing, and CI may not skip")
    pytest.skip(f"needs {what}")


def program(name):
    return shutil.which(name) or missing(name)


def package(name):
    try:
        return importlib.import_module(name)
    except ImportError:
        return missing(f"the Python package {name}")


def package_for_module(name):
    """As `package`, for a test module that needs it as it is imported."""
    if os.environ.get("CI"):
        return importlib.import_module(name)
    return pytest.importorskip(name)

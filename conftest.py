"""What docstring examples may assume: the usual imports, and an empty working directory."""

import numpy as np
import pytest

import daskops

# These import PyTorch, and have no examples.
collect_ignore_glob = ["daskops/feed/steps.py", "daskops/feed/torch_*.py"]


@pytest.fixture(autouse=True)
def _docstring_setting(request, doctest_namespace):
    if isinstance(request.node, pytest.DoctestItem):
        if ".to_torch(" in request.node.dtest.docstring:
            pytest.importorskip("torch")
        doctest_namespace.update(do=daskops, np=np)
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))

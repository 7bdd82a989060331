"""Imports point down the layers."""

import ast
from graphlib import TopologicalSorter

import pytest

from tests.helpers import ROOT

# From the top down: each layer, and the libraries that it must know nothing of.
LAYERS = {
    "cli": {"pyarrow", "fsspec"},
    "public": set(),
    "io": set(),
    "raw_ops": {"fsspec", "pyarrow"},
    "api": {"fsspec"},
    "feed": {"fsspec"},
    "relational": {"fsspec"},
    "compute": {"fsspec"},
    "plan": {"fsspec"},
    "settings": set(),
    "graph": {"fsspec"},
    "formats": {"dask", "distributed"},
    "storage": {"dask", "distributed"},
    "filters": {"dask", "distributed", "fsspec"},
    "columns": {"dask", "distributed", "fsspec"},
    "kernels": {"dask", "distributed", "fsspec", "pyarrow"},
    "utils": {"dask", "distributed", "fsspec", "pyarrow", "numpy"},
    "_core": set(),
    "version": set(),
}
MODULES = [
    path for path in sorted((ROOT / "daskops").rglob("*.py")) if not path.match("daskops/__*")
]


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "imports are absolute"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("path", MODULES, ids=lambda path: str(path.relative_to(ROOT)))
def test_imports(path):
    order = list(LAYERS)
    layer = path.relative_to(ROOT / "daskops").parts[0].removesuffix(".py")
    for package, *rest in imports_of(path):
        assert package not in LAYERS[layer]
        if package in ("dask", "distributed", "pyarrow"):
            assert not any(name.startswith("_") for name in rest), "only their public modules"
        if package == "daskops" and layer == "cli":
            assert rest[:1] in ([], ["public"], ["cli"], ["utils"]), (
                "the command uses public names only"
            )
        elif package == "daskops" and rest:
            assert order.index(rest[0]) >= order.index(layer)


def test_only_formats_know_how_a_column_is_stored():
    for path in MODULES:
        if path.relative_to(ROOT).parts[1] != "formats":
            tree = ast.parse(path.read_text())
            names = {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
            names |= {name for parts in imports_of(path) for name in parts}
            assert not names & {"Layout", "layout", "Conversion", "conversion"}, path


def test_no_module_comes_to_import_itself():
    paths = {tuple(path.relative_to(ROOT).with_suffix("").parts): path for path in MODULES}
    imported = {
        module: {
            tuple(parts[:count])
            for parts in imports_of(path)
            for count in (len(parts) - 1, len(parts))
        }
        & paths.keys()
        for module, path in paths.items()
    }
    assert len(list(TopologicalSorter(imported).static_order())) == len(MODULES)

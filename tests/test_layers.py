"""Imports point down the list of layers only."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "jaxite"
ALLOWED = {
    "core": {"core"},
    "study": {"study", "core", "errors"},
    "estimators": {"estimators", "study", "core", "errors"},
    "validation": {"validation", "estimators", "study", "core", "errors"},
    "simulation": {"simulation", "estimators", "study", "errors"},
    "files": {"files", "study", "errors"},
    "saving": {"saving", "files", "estimators", "study", "core", "errors"},
    "plots": {"plots", "errors"},
    "report": {"report", "plots", "files", "errors"},
    "cli": {"cli", "errors"},
}


def imported_modules(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module


@pytest.mark.parametrize("layer", ALLOWED)
def test_imports_point_down(layer):
    modules = {name for path in (PACKAGE / layer).rglob("*.py") for name in imported_modules(path)}
    assert {name.split(".")[1] for name in modules if name.startswith("jaxite.")} <= ALLOWED[layer]
    assert "jaxopt" not in modules


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("jaxite.core", {"pandas", "sklearn", "matplotlib"}),
        ("jaxite.cli.main", {"jax", "pandas"}),
        ("jaxite.estimators.ite.estimator", {"sklearn", "matplotlib"}),
    ],
)
def test_imports_stay_light(module, unwanted):
    script = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True, cwd=PACKAGE.parent)
    assert not unwanted & set(loaded.split())

"""Imports point down the ladders only, in no circle, and one folder knows the hardware."""

import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import jaxite

PACKAGE = Path(__file__).parents[1] / "jaxite"
CORE = "runtime objectives solver linear mixed selection resampling adaptive causal"
MIDDLE = "errors inputs study inference estimators validation simulation"
TOP = "files saving plots report cli"
LADDER = [*(f"core.{rung}" for rung in CORE.split()), "core", *MIDDLE.split(), *TOP.split()]
MODULES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): path
    for path in sorted(PACKAGE.rglob("*.py"))
    if path.parent != PACKAGE or path.name == "errors.py"
}


def rung(module):
    return next(place for place, name in enumerate(LADDER) if f"{module}.".startswith(f"{name}."))


def imports(source):
    """Yield each module of the package that is used, and whether through a public name."""
    for node in ast.walk(ast.parse(source)):
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "Relative imports would hide from this test."
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "jaxite":
            names = [f"jaxite.{node.attr}"]
        for name in (name.removeprefix("jaxite.") for name in names if name.startswith("jaxite.")):
            if name in MODULES or "." in name:
                yield name if name in MODULES else name.rpartition(".")[0], name in jaxite.__all__
            elif name != "__version__":
                yield getattr(jaxite, name).__module__.removeprefix("jaxite."), True


def used_by(module):
    return set(imports(MODULES[module].read_text(encoding="utf-8")))


@pytest.mark.parametrize(
    "source",
    [
        "from jaxite import ITE",
        "import jaxite\njaxite.ITE",
        "import jaxite.estimators.ite.estimator",
        "from jaxite.estimators.ite import estimator",
        "if TYPE_CHECKING:\n    from jaxite.estimators.ite.estimator import ITE",
    ],
)
def test_every_way_of_importing_is_seen(source):
    assert [module for module, _ in imports(source)] == ["estimators.ite.estimator"]


def test_imports_point_down():
    upward = [
        (module, other)
        for module in MODULES
        for other, _ in used_by(module)
        if rung(other) > rung(module)
    ]
    assert not upward


def test_no_imports_go_in_a_circle():
    graph = {module: {other for other, _ in used_by(module)} - {module} for module in MODULES}
    assert set(TopologicalSorter(graph).static_order()) == set(MODULES)


@pytest.mark.parametrize(
    ("layer", "inside"),
    [("plots", set()), ("report", {"plots", "files"}), ("cli", set())],
)
def test_the_top_floors_use_public_names(layer, inside):
    private = {
        other.partition(".")[0]
        for module in MODULES
        if module.startswith(layer)
        for other, public in used_by(module)
        if not public
    }
    assert private <= {layer, "errors", *inside}


def test_one_folder_knows_the_hardware_and_the_internals_of_jax():
    signs = (
        r"on_cpu|default_backend|jax\.(extend|experimental|core|_src)\b|optimization_barrier|xla_"
    )
    knowing = {name for name, path in MODULES.items() if re.search(signs, path.read_text("utf-8"))}
    assert {name.rpartition(".")[0] for name in knowing} == {"core.runtime"}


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


def test_nothing_imports_jaxopt():
    pattern = re.compile(r"^\s*(import|from) jaxopt", re.MULTILINE)
    assert not [name for name, path in MODULES.items() if pattern.search(path.read_text("utf-8"))]

"""Rules on the source as a whole. import-linter and ruff hold the others."""

import ast
import graphlib
from collections import Counter
from pathlib import Path

from tests.support import oracles

ROOT = Path(__file__).parents[1]
PACKAGES = "gcnsim", "instrument"
TREES = {
    path: ast.parse(path.read_text()) for each in PACKAGES for path in (ROOT / each).rglob("*.py")
}
CLASSES = [
    (path, node)
    for path, tree in TREES.items()
    for node in tree.body
    if isinstance(node, ast.ClassDef) and not node.name.startswith("_")
]


def test_no_module_imports_itself_even_through_its_package():
    """import-linter compares only siblings, and so misses a cycle through an `__init__`."""
    graph = oracles.package("grimp").build_graph(*PACKAGES, cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert len([*graphlib.TopologicalSorter(imports).static_order()]) == len(TREES)


def test_every_module_and_public_class_says_what_it_is():
    nodes = [*TREES.items(), *CLASSES]
    assert [
        (path.name, vars(node).get("name")) for path, node in nodes if not ast.get_docstring(node)
    ] == []


def test_a_class_name_has_one_meaning():
    assert [name for name, count in Counter(n.name for _, n in CLASSES).items() if count > 1] == []


def test_no_folder_is_crowded():
    assert [
        folder for folder, count in Counter(p.parent for p in TREES).items() if count > 20
    ] == []

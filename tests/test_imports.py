"""The modules of the package can be read in an order."""

import ast
import graphlib
from pathlib import Path

import envguard

ROOT = Path(envguard.__file__).parent


def imported_by(path):
    body = ast.parse(path.read_text()).body
    at_run_time = [
        part for part in body if not (isinstance(part, ast.If) and "TYPE_CHECKING" in ast.unparse(part.test))
    ]
    for node in ast.walk(ast.Module(at_run_time, [])):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            for alias in node.names:
                candidates = [base / f"{alias.name}.py", base.with_suffix(".py"), base / "__init__.py"]
                yield next(each for each in candidates if each.exists())


def test_no_module_imports_another_in_a_cycle():
    graph = {path: set(imported_by(path)) for path in ROOT.rglob("*.py")}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) >= len(graph) > 50

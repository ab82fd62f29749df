"""Running whole scripts, with and without envguard."""

import ast
import re
import subprocess
import sys
import textwrap
from pathlib import Path

SCRIPTS = sorted((Path(__file__).parent / "scripts").glob("*.py"))
NEEDS_TRAINERS = [path for path in SCRIPTS if re.search(r"import torch|stable_baselines3|mpe2", path.read_text())]


def python(*arguments, cwd=None, **more):
    command = [sys.executable, "-B", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=280, check=False, **more)


def run(*arguments, **more):
    return python("-m", "envguard", "run", *arguments, **more)


def written(folder, source, name="train.py"):
    path = folder / name
    path.write_text(textwrap.dedent(source))
    return path


def assert_script_is_judged_right(path, folder):
    """A script has a model-labelled VERDICT (fault, clean or unrelated), and the MENTIONS of a useful finding."""
    assigned = {node.targets[0].id: node.value for node in ast.parse(path.read_text()).body if is_constant(node)}
    verdict, mentions = (ast.literal_eval(assigned[name]) for name in ("VERDICT", "MENTIONS"))
    guarded = run(path, cwd=folder)
    if verdict == "fault":
        findings = [text.lower() for text in re.findall(r"\[[a-z]+\.\w+\] .*(?:\n  .*)*", guarded.stderr)]
        has_all = [
            all(any(word in text for word in entry.lower().split("|")) for entry in mentions) for text in findings
        ]
        assert guarded.returncode == 1
        assert any(has_all), guarded.stderr
    else:
        bare = python(path, cwd=folder)
        assert (guarded.returncode, guarded.stdout) == (bare.returncode, bare.stdout)
        assert not re.search(r"GuardError|\[crash\.", guarded.stderr), guarded.stderr


def is_constant(node):
    return isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name)

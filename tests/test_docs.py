"""The docs' code runs, and the API reference matches the signatures."""

import inspect
import os
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

import rmsle_trick

ROOT = Path(__file__).parents[1]
CODE_BLOCK = re.compile(r"```python\n(.*?)```", re.DOTALL)
PAGES = {
    page.name: CODE_BLOCK.findall(page.read_text("utf-8"))
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}
# On request, also the pages of earlier releases, whose programs must keep working.
for commit in os.environ.get("RMSLE_TRICK_RELEASES", "").split():
    git = partial(subprocess.check_output, cwd=ROOT, text=True)
    for name in git(
        ["git", "ls-tree", "--name-only", commit, "README.md", "docs/"]
    ).split():
        if name.endswith(".md"):
            page = f"{commit}:{name}"
            PAGES[page] = CODE_BLOCK.findall(git(["git", "show", page]))


@pytest.mark.parametrize("name", [name for name, code in PAGES.items() if code])
def test_code_in_the_docs_runs(tmp_path, name):
    (tmp_path / "page.py").write_text("\n".join(PAGES[name]), "utf-8")
    result = subprocess.run(
        [sys.executable, "page.py"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        env={**os.environ, "MLFLOW_DISABLE_TELEMETRY": "true"},
    )
    assert result.returncode == 0, result.stderr
    if name == "README.md":
        assert f"# {result.stdout.splitlines()[0]}\n" in PAGES[name][0]


def format_signature(name, function):
    signature = inspect.signature(function)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    return name + str(inspect.Signature(parameters)).replace("'", '"')


def iter_signatures():
    """Yield each public callable's signature; a result's fields stand for its own."""
    for name in rmsle_trick.__all__:
        value = getattr(rmsle_trick, name)
        fields = getattr(value, "_fields", getattr(value, "__dataclass_fields__", None))
        if fields:
            yield f"{name}({', '.join(f for f in fields if not f.startswith('_'))})"
        else:
            yield format_signature(name, value) if hasattr(value, "__name__") else name
        for method in vars(value) if inspect.isclass(value) else ():
            function = getattr(value, method, None)
            is_standard = (
                method.startswith(("_", "set_")) or method == "get_metadata_routing"
            )
            if inspect.isfunction(function) and not is_standard:
                yield format_signature(f"{name}.{method}", function)


def test_api_reference_lists_exactly_the_public_signatures():
    page = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert sorted(re.findall(r"^\| `(.*?)` \|", page, re.MULTILINE)) == sorted(
        iter_signatures()
    )


@pytest.mark.parametrize(
    "page",
    [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))],
    ids=lambda p: p.name,
)
def test_links_have_a_target(page):
    for name, anchor in re.findall(
        r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
    ):
        target = page.parent / (name or page.name)
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings
            ]

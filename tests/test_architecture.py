"""The source keeps to its layers, its adapters and other libraries' public APIs."""

import ast
from pathlib import Path

import pytest
from sklearn.ensemble import RandomForestRegressor
from xgboost import XGBRegressor

PACKAGE = Path(__file__).parents[1] / "rmsle_trick"
TREES = {
    path.relative_to(PACKAGE).with_suffix("").parts: ast.parse(path.read_text("utf-8"))
    for path in sorted(PACKAGE.rglob("*.py"))
}
# What each package may import, besides itself.
DEPENDENCIES = {
    "_core": set(),
    "_tables": {"_core"},
    "_cross_validation": {"_core", "_tables"},
    "_tuning": {"_core", "_cross_validation"},
    "_comparison": {"_core", "_tables", "_cross_validation"},
    "_uncertainty": {"_core", "_tables", "_cross_validation"},
    "_reports": {"_core", "_tables"},
}
ADAPTER_PACKAGES = {
    ("_core", "_adapters"),
    ("_cross_validation", "_libraries"),
    ("_reports", "_boosters"),
}
BOOSTERS = {"xgboost", "lightgbm", "catboost"}
BOOSTER_PARAMS = XGBRegressor().get_params().keys() - {
    *RandomForestRegressor().get_params(),
    *("callbacks", "early_stopping_rounds", "gamma", "missing"),  # Not XGBoost's alone.
}
# These two are about XGBoost itself: the default models, and the table that it gets.
XGBOOST_USERS = {("_comparison", "_defaults"), ("_tables", "_boosters")}

parametrize_modules = pytest.mark.parametrize("module", TREES, ids="/".join)


def find_nodes(module, *node_types):
    return [node for node in ast.walk(TREES[module]) if isinstance(node, node_types)]


def iter_imports(module):
    """Yield whether each import is internal, and its dotted path as a tuple."""
    for node in find_nodes(module, ast.Import, ast.ImportFrom):
        level = getattr(node, "level", 0)
        parent = (getattr(node, "module", None) or "").split(".")
        for alias in node.names:
            path = [
                *(module[:-level] if level else ()),
                *parent,
                *alias.name.split("."),
            ]
            yield level > 0, tuple(filter(None, path))


@pytest.mark.parametrize(
    "module", [m for m in TREES if m[0] in DEPENDENCIES], ids="/".join
)
def test_imports_follow_the_layout(module):
    imported = {path[0] for is_internal, path in iter_imports(module) if is_internal}
    if module == ("_core", "_regressor"):
        imported.remove("_tables")
    assert imported - {module[0]} <= DEPENDENCIES[module[0]]


def test_the_wrapper_imports_the_encoder_only_on_use():
    statements = map(ast.unparse, TREES["_core", "_regressor"].body)
    assert not [text for text in statements if text.startswith("from .._")]


@parametrize_modules
def test_no_private_name_is_imported_from_another_library(module):
    paths = [path for is_internal, path in iter_imports(module) if not is_internal]
    assert [path for path in paths if any(p.startswith("_") for p in path)] == []


@pytest.mark.parametrize(
    "module", [m for m in TREES if m[:2] not in ADAPTER_PACKAGES], ids="/".join
)
def test_only_adapters_know_the_boosters(module):
    imported = {path[0] for _, path in iter_imports(module)}
    assert not BOOSTERS & imported
    names = {node.value for node in find_nodes(module, ast.Constant)}
    names |= {node.arg for node in find_nodes(module, ast.keyword)}
    names |= {node.attr for node in find_nodes(module, ast.Attribute)}
    assert bool(names & BOOSTER_PARAMS) == (module in XGBOOST_USERS)
    assert not BOOSTERS & names


@parametrize_modules
def test_private_attributes_are_used_only_through_self(module):
    names = [
        ast.unparse(node)
        for node in find_nodes(module, ast.Attribute)
        if node.attr.startswith("_")
        and not node.attr.endswith("__")
        and ast.unparse(node.value) != "self"
    ]
    # A named tuple's method, a documented function, and a report's data for its plot.
    allowed = "._replace", "sys._getframe", "report._cells", "report._log_range"
    assert [name for name in names if not name.endswith(allowed)] == []

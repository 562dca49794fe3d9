"""The source keeps to its layers, its adapters and other libraries' public APIs."""

import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "rmsle_trick"
TREES = {
    path.relative_to(PACKAGE).with_suffix("").parts: ast.parse(path.read_text("utf-8"))
    for path in sorted(PACKAGE.rglob("*.py"))
}
LAYERS = [
    "_typing _utils",
    "_validation _reduction _dask _metrics _display",
    "_meta _adapters _encoding",
    "_blend _fit_params _fitting _log_scale _log_target _regressor _table_input"
    " _holdout _validation_features",
    "_cross_validation",
    "_search _calibration _report",
    "__init__",
]
LAYER_INDICES = {name: i for i, names in enumerate(LAYERS) for name in names.split()}
FEATURE_LAYER = 5
# A feature's modules outside its own package.
FEATURE_OWNERS = {"_uncertainty": "_calibration"}
BOOSTERS = {"xgboost", "lightgbm", "catboost"}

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


@parametrize_modules
def test_imports_come_from_the_same_or_a_lower_layer(module):
    owner = FEATURE_OWNERS.get(module[0], module[0])
    for is_internal, (name, *_) in iter_imports(module):
        name = FEATURE_OWNERS.get(name, name)
        if is_internal and name != owner:
            assert LAYER_INDICES[name] <= LAYER_INDICES[owner], name
            assert not LAYER_INDICES[name] == LAYER_INDICES[owner] == FEATURE_LAYER, (
                name
            )


@parametrize_modules
def test_no_private_name_is_imported_from_another_library(module):
    paths = [path for is_internal, path in iter_imports(module) if not is_internal]
    assert [path for path in paths if any(p.startswith("_") for p in path)] == []


@pytest.mark.parametrize(
    "module", [m for m in TREES if m[0] != "_adapters"], ids="/".join
)
def test_only_adapters_know_the_boosters(module):
    imported = {path[0] for _, path in iter_imports(module)}
    constants = {node.value for node in find_nodes(module, ast.Constant)}
    assert not BOOSTERS & (imported | constants)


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

"""The result of compare_models, as text, as a DataFrame and as a plot."""

from collections.abc import Mapping
from dataclasses import dataclass
from html import escape
from math import isnan
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd
from sklearn import config_context

from .._core._display import create_axes, format_html_table, format_text_table
from .._core._estimators import clone_estimator
from .._core._fitting import FitInputs
from .._core._holdout import use_row_groups
from .._core._typing import FloatArray, Params, Regressor
from .._cross_validation._splits import Dataset
from ._blend import fit_member

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Entry(NamedTuple):
    """One model with one target. Figures that do not apply are NaN."""

    model: str
    target: str  # "raw" or "log"
    rmsle: float  # the mean over the folds
    spread: float  # its standard deviation over the folds
    gain: float  # the fraction of the raw target's RMSLE that the log removes
    seconds: float  # to fit and score all folds
    error: str | None


class RowDetails(NamedTuple):
    """What a leaderboard keeps of an entry. Saved files name this class."""

    estimator: Regressor  # Not fitted.
    losses: list[float]  # The RMSLE on each fold that ran.
    predictions: FloatArray
    seconds: float
    note: str = ""
    error: str | None = None

    def fit_estimator(self, data: Dataset) -> Regressor:
        estimator = clone_estimator(self.estimator)
        with config_context(enable_metadata_routing=False), use_row_groups(data.groups):
            fit_member(estimator, FitInputs(data.X, data.y, data.fit_params))
        return estimator


@dataclass(frozen=True, repr=False, eq=False)
class Leaderboard:
    """The result of `compare_models`.

    Attributes
    ----------
    entries : tuple of Entry
        The rows, from best to worst.
    best_estimator_ : regressor
        The first row's estimator, fitted on all rows. It never predicts below 0.
    splitter : str
        The repr of the splitter that made the folds.
    notes : tuple of str
        What limits all the scores, such as a time limit. Printed below the table.
    """

    entries: tuple[Entry, ...]
    best_estimator_: Regressor
    # A leaderboard saved by an earlier release gets these defaults.
    splitter: str = ""
    _details: Mapping[tuple[str, str], RowDetails] | None = None
    _data: Dataset | None = None
    notes: tuple[str, ...] = ()

    def get_predictions(self, model: str, target: str = "log") -> FloatArray:
        """Return a row's held-out predictions, like y; NaN where there is none."""
        return self._get_details(model, target).predictions.copy()

    def get_estimator(self, model: str, target: str = "log") -> Regressor:
        """Return a row's estimator, fitted on all rows."""
        if (model, target) == self.entries[0][:2]:
            return self.best_estimator_
        row = self._get_details(model, target)
        if self._data is None:
            raise ValueError(
                "A saved leaderboard does not hold X and y, so it cannot fit "
                f"{model!r}. Call get_estimator before saving, and save its result."
            )
        return row.fit_estimator(self._data)

    def to_frame(self) -> pd.DataFrame:
        """Return the entries, with each one's note, as a pandas DataFrame."""
        notes = list(map(self._format_note, self.entries))
        return pd.DataFrame(list(self.entries)).assign(note=notes)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each model's RMSLE and spread, and return the Axes."""
        ax = create_axes(figsize=(7, 4)) if ax is None else ax
        names = list(dict.fromkeys(entry.model for entry in self.entries))
        for target, shift, marker in (("log", -0.12, "o"), ("raw", 0.12, "s")):
            shown = [e for e in self.entries if e.target == target and not e.error]
            ax.errorbar(
                [e.rmsle for e in shown],
                [names.index(e.model) + shift for e in shown],
                xerr=[e.spread for e in shown],
                fmt=marker,
                label=f"{target} target",
            )
        failed = {entry.model for entry in self.entries if entry.error}
        labels = [f"{name} (failed)" if name in failed else name for name in names]
        ax.set_yticks(range(len(names)), labels, parse_math=False)
        ax.set_ylim(len(names) - 0.5, -0.5)
        ax.set_xlim(left=0)
        ax.set_xlabel("Cross-validated RMSLE (log units), ± one standard deviation")
        ax.grid(axis="x", alpha=0.3)
        ax.legend()
        return ax

    def __repr__(self) -> str:
        table = format_text_table(self._format_cells(), left_aligned=(0, 1, 6))
        caption = [f"Folds: {self.splitter}"] if self.splitter else []
        return "\n".join([*caption, table, *self.notes])

    def _repr_html_(self) -> str:
        caption = f"<p>Folds: {escape(self.splitter)}</p>" if self.splitter else ""
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        return caption + format_html_table(self._format_cells()) + notes

    def __getstate__(self) -> dict[str, object]:
        # skops cannot store a dict whose keys are tuples.
        rows = None if self._details is None else list(self._details.items())
        return {**vars(self), "_details": rows, "_data": None}

    def __setstate__(self, state: Params) -> None:
        rows = state.get("_details")
        vars(self).update(state, _details=None if rows is None else dict(rows))

    def _get_details(self, model: str, target: str) -> RowDetails:
        if self._details is None:
            raise ValueError("This leaderboard was saved with only its winner.")
        if (model, target) not in self._details:
            raise ValueError(
                f"No row has model={model!r} and target={target!r}; the rows are "
                f"{list(self._details)}."
            )
        row = self._details[model, target]
        if row.error:
            raise ValueError(f"{model!r} failed with the {target} target: {row.error}")
        return row

    def _format_note(self, entry: Entry) -> str:
        if entry.error or self._details is None:
            return (entry.error or "").partition("\n")[0]
        row, best = self._details[entry[:2]], self._details[self.entries[0][:2]]
        count, total = len(row.losses), len(best.losses)
        stopped = f"stopped after {count} of {total} folds" if count < total else ""
        return "; ".join(filter(None, (stopped, row.note)))

    def _format_cells(self) -> list[list[str]]:
        notes = list(map(self._format_note, self.entries))
        header = ["model", "target", "RMSLE", "spread", "gain", "seconds"]
        return [[*header, "note" if any(notes) else ""]] + [
            [
                e.model,
                e.target,
                "-" if e.error else f"{e.rmsle:.4f}",
                f"{e.spread:.4f}" if e.spread > 0 else "-",
                "" if isnan(e.gain) else f"{e.gain:+.1%}",
                f"{e.seconds:.2f}",
                note,
            ]
            for e, note in zip(self.entries, notes, strict=True)
        ]

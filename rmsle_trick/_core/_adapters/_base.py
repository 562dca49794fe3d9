"""The interfaces that each library's adapter implements."""

from collections.abc import Collection, Mapping, Sequence
from enum import Enum, auto
from typing import ClassVar, NamedTuple

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import has_fit_parameter

from .._typing import Features, FloatArray, Params, Regressor, Seed


class Role(Enum):
    """What a parameter of a model or of its fit holds."""

    WEIGHTS = auto()
    MARGIN = auto()  # A per-row offset that predict takes too.
    OFFSET = auto()  # A per-row offset that predict omits.
    INITIAL_VALUE = auto()  # A constant in the target's units.
    INITIAL_MODEL = auto()  # A fitted model that training continues from.
    VALIDATION_PAIRS = auto()
    VALIDATION_FEATURES = auto()
    VALIDATION_TARGETS = auto()
    VALIDATION_WEIGHTS = auto()
    VALIDATION_WEIGHT_LISTS = auto()
    VALIDATION_MARGINS = auto()


class ValidationSet(NamedTuple):
    X: Features
    y: FloatArray
    weights: FloatArray | None
    margin: ArrayLike | None = None
    # Whether the wrapper held these rows out, rather than the user passing them.
    is_held_out: bool = False


class ModelAdapter:
    """Holds all that we know of one library. The defaults follow scikit-learn."""

    package: ClassVar[str]
    is_booster: ClassVar[bool] = True
    param_roles: ClassVar[Mapping[str, Role]]
    # Predict parameters that, if truthy, change the output from the prediction.
    predict_switches: ClassVar[Sequence[str]] = ()
    # Whether an entry that a sparse matrix omits counts as missing instead of 0.
    reads_sparse_zero_as_missing: ClassVar[bool] = False

    def format_validation_params(
        self, model: BaseEstimator, params: Params, validation: ValidationSet
    ) -> Params:
        """Return the fit parameters that pass a validation set. None is omitted."""
        X, y, weights, *_ = validation
        return {"X_val": X, "y_val": y, "sample_weight_val": weights}

    def accepts_validation_set(self, model: BaseEstimator) -> bool:
        return self.is_booster or has_fit_parameter(model, "X_val")

    def check_weight_scale(self, model: BaseEstimator, weights: ArrayLike) -> None:
        """Refuse weights whose scale alone would make the model a constant."""

    def changes_output(self, model: BaseEstimator, name: str, value: ArrayLike) -> bool:
        """Return whether a predict parameter asks for other than the prediction."""
        return name in self.predict_switches and bool(value)

    def get_staged_params(self, model: BaseEstimator) -> Params:
        """Return the parameters under which staged_predict agrees with predict."""
        return {}

    def predict_initial_model(self, initial_model: Regressor, X: Features) -> ArrayLike:
        """Predict with a fitted estimator, a native booster or the path of one."""
        return initial_model.predict(X)

    def predicts_quantiles(self, model: BaseEstimator) -> bool:
        """Return whether the output's columns are quantiles of one target."""
        return False

    def get_early_stopping_rounds(
        self, model: BaseEstimator, params: Params
    ) -> int | None:
        """Return the rounds, if the model or `params` need a validation set to stop."""
        return None

    def get_seed(self, model: BaseEstimator) -> Seed:
        params = model.get_params()
        seeds = (params.get(name) for name in ("random_seed", "seed", "random_state"))
        return next((seed for seed in seeds if seed is not None), 0)

    def accepts_dask(self, model: BaseEstimator) -> bool:
        module = f"{self.package}.dask"
        return any(cls.__module__.startswith(module) for cls in type(model).__mro__)

    def takes_encoded_table(self, model: BaseEstimator) -> bool:
        """Return whether the wrapper sends tables through a TableEncoder."""
        return False

    def enable_categories(self, model: BaseEstimator) -> bool:
        """Let the model read category dtypes, and return whether it can."""
        return False

    def get_numeric_columns(self, model: BaseEstimator, X: Features) -> Collection[int]:
        """Return the indices of the columns that the model misreads unless numeric."""
        return set()


class SklearnAdapter(ModelAdapter):
    """scikit-learn, and any model that follows its conventions."""

    package, is_booster = "sklearn", False
    param_roles: ClassVar = {
        "sample_weight": Role.WEIGHTS,
        "intercept_init": Role.INITIAL_VALUE,
        "X_val": Role.VALIDATION_FEATURES,
        "y_val": Role.VALIDATION_TARGETS,
        "sample_weight_val": Role.VALIDATION_WEIGHTS,
    }
    predict_switches = "return_std", "return_cov"

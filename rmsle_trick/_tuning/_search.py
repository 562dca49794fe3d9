"""RMSLESearchCV."""

import operator
from collections.abc import Callable, Collection, Mapping
from numbers import Integral, Real
from time import perf_counter
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import GroupKFold
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._core._delegation import LogScaleRegressor, copy_input_tags, delegate_attribute
from .._core._estimators import clone_estimator, omit_none, strip_prefix
from .._core._metrics import rmsle_scorer
from .._core._routing import get_inner_routing, prefix_sample_weight, route_params
from .._core._typing import CrossValidation, Features, Params, Regressor, Scorer, Seed
from .._core._utils import deduplicate_warnings
from .._core._validation._arrays import check_not_dask
from .._core._validation._targets import check_weights
from .._cross_validation import _splits
from .._cross_validation._early_stopping import CandidateRunner
from .._cross_validation._executor import FitResults, FoldExecutor, evaluate_folds
from .._cross_validation._params import clone_with_params, omit_param
from .._cross_validation._racing import race_candidates
from .._cross_validation._scoring import (
    FoldScorer,
    FoldScores,
    Scoring,
    is_metric_scorer,
    is_rmsle_scorer,
    resolve_scorers,
)
from ._candidates import Grid, check_candidates, list_candidates, plan_stopping
from ._results import build_cv_results, report_failures


def _check_refit(search: "RMSLESearchCV") -> bool:
    if not search.refit:
        raise AttributeError("This needs refit=True; or fit a model with best_params_.")
    return True


class RMSLESearchCV(LogScaleRegressor):
    """GridSearchCV with `scoring=rmsle_scorer`, doing shared work only once.

    Parameters
    ----------
    estimator : regressor
        Wrapped in `LogTargetRegressor` or not, with or without Pipelines.
    param_grid : dict or list of dicts
        Values to try for each parameter. With `n_iter`, also distributions.
    cv : int, splitter or iterable of splits, default=None
        As in GridSearchCV: None means 5 folds, and a number does not shuffle. With
        `groups`, a number means `GroupKFold`.
    scoring : str, scorer, list or dict, default=None
        As in GridSearchCV, but None means `rmsle_scorer`. Racing and early stopping
        always judge by RMSLE.
    racing : bool, default=False
        Stop scoring a candidate once it is clearly worse than the leader. Fastest
        with shuffled folds.
    early_stopping_rounds : int, default=None
        Give each candidate the tree count with the lowest mean held-out RMSLE, up to
        the estimator's own. A fold stops after this many rounds without improvement.
    n_iter : int, default=None
        Sample this many candidates, as RandomizedSearchCV does.
    n_jobs : int, default=None
        Number of joblib workers.
    refit : bool, str or callable, default=True
        Fit the best candidate on all rows. With several metrics, name the one that
        decides. A callable takes `cv_results_` and returns the index to use.
    random_state : int or RandomState, default=None
        Seeds the sampling under `n_iter`.
    verbose : int, default=0
        Above 0, show a progress bar. Needs the extra `progress`.
    error_score : float or "raise", default=nan
        Score of a candidate on a fold where it fails.
    return_train_score, pre_dispatch
        As in GridSearchCV.

    Attributes
    ----------
    cv_results_ : dict of arrays of shape (n_candidates,)
        As in GridSearchCV, so scores are negated. Racing adds the mask "dropped";
        a dropped candidate has NaN for its mean and for the folds that it missed.
    best_index_, best_params_, best_score_, best_estimator_, n_splits_, refit_time_, \
scorer_, multimetric_
        As in GridSearchCV.
    n_fits_ : int
        Number of model fits that ran, not counting the refit.
    errors_ : dict
        The first error of each candidate that failed, by index.

    Examples
    --------
    >>> from rmsle_trick import LogTargetRegressor
    >>> X = np.arange(100).reshape(-1, 1) % 10
    >>> grid = {"regressor__n_estimators": [1, 5, 50]}
    >>> search = RMSLESearchCV(LogTargetRegressor(), grid).fit(X, 2 ** X[:, 0])
    >>> search.best_params_, search.n_fits_
    ({'regressor__n_estimators': 50}, 5)
    """

    best_estimator_: Regressor
    scorer_: Scorer | dict[str | bool | Callable, Scorer]
    n_features_in_ = delegate_attribute("best_estimator_", "n_features_in_")
    feature_names_in_ = delegate_attribute("best_estimator_", "feature_names_in_")

    def __init__(
        self,
        estimator: Regressor,
        param_grid: Grid,
        *,
        cv: CrossValidation = None,
        scoring: Scoring = None,
        racing: bool = False,
        early_stopping_rounds: int | None = None,
        n_iter: int | None = None,
        n_jobs: int | None = None,
        refit: bool | str | Callable[[Params], int] = True,
        random_state: Seed = None,
        verbose: int = 0,
        error_score: float | Literal["raise"] = np.nan,
        return_train_score: bool = False,
        pre_dispatch: int | str = "2*n_jobs",
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.cv = cv
        self.scoring = scoring
        self.racing = racing
        self.early_stopping_rounds = early_stopping_rounds
        self.n_iter = n_iter
        self.n_jobs = n_jobs
        self.refit = refit
        self.random_state = random_state
        self.verbose = verbose
        self.error_score = error_score
        self.return_train_score = return_train_score
        self.pre_dispatch = pre_dispatch

    def fit(self, X: Features, y: ArrayLike, **params: object) -> "RMSLESearchCV":
        """Run the search. A failed search changes nothing.

        `groups` goes to the splitter, `sample_weight` to both the fits and the
        scores, and any other parameter to the estimator's `fit`.
        """
        self._check_params()
        with deduplicate_warnings():
            fitted_attributes = self._run_search(X, y, omit_none(params))
        for name in [n for n in vars(self) if n.startswith(("best_", "refit_time_"))]:
            del self.__dict__[name]
        self.__dict__.update(fitted_attributes)
        return self

    @available_if(_check_refit)
    def predict(self, X: Features, **params: object) -> ArrayLike:
        """Predict with `best_estimator_`."""
        check_is_fitted(self, "best_estimator_")
        check_not_dask(X, "X")
        return self.best_estimator_.predict(X, **params)

    def score(
        self, X: Features, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the deciding score of `best_estimator_`: by default, -RMSLE."""
        check_is_fitted(self, "best_estimator_")
        check_not_dask(X, "X")
        scorer, params = self.scorer_, omit_none({"sample_weight": sample_weight})
        if isinstance(scorer, dict):
            scorer = scorer[self.refit]
        score = scorer(self.best_estimator_, X, y, **params)
        return score[self.refit] if isinstance(score, dict) else score

    def get_metadata_routing(self) -> MetadataRouter:
        """Route `fit` metadata to the estimator, the scorer and the splitter."""
        scorers = resolve_scorers(self.scoring)
        splitter = GroupKFold() if _splits.is_fold_count(self.cv) else self.cv
        children = {
            "fit": {"estimator": get_inner_routing(self.estimator)},
            "score": {f"{name}_scorer": scorer for name, scorer in scorers.items()},
            "split": {"splitter": splitter},
        }
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        for callee, targets in children.items():
            mapping = MethodMapping().add(caller="fit", callee=callee)
            router.add(method_mapping=mapping, **targets)
        return router

    def __setstate__(self, state: Params) -> None:
        if "cv_results_" in state:
            state = {"scorer_": rmsle_scorer, "multimetric_": False, **state}
        super().__setstate__(state)

    def __sklearn_tags__(self) -> Tags:
        return copy_input_tags(super().__sklearn_tags__(), self.estimator)

    def _check_params(self) -> None:
        if not (isinstance(self.error_score, Real) or self.error_score == "raise"):
            raise ValueError(
                f'error_score must be a number or "raise"; got {self.error_score!r}.'
            )
        if not isinstance(self.racing, (bool, np.bool_)):
            raise ValueError(f"racing must be True or False; got {self.racing!r}.")

        rounds = self.early_stopping_rounds
        if rounds is not None and not (isinstance(rounds, Integral) and rounds > 0):
            raise ValueError(
                f"early_stopping_rounds must be a positive integer; got {rounds!r}."
            )

    def _get_deciding_metric(
        self, names: list[str], scorers: dict[str, Scorer]
    ) -> str | None:
        """Check `refit`, and return the name of the metric behind `best_score_`."""
        is_single = names == ["score"]
        if callable(self.refit) or not self.refit:
            return "score" if is_single else None
        aliases = [True, self.scoring or "rmsle"] if is_single else []
        if self.refit not in [*names, *aliases]:
            raise ValueError(
                f"refit must be False, a callable or one of the metrics {names} that "
                f"scoring gives; got {self.refit!r}."
            )
        name = "score" if is_single else str(self.refit)
        is_rmsle = name in scorers and is_rmsle_scorer(scorers[name])
        if (self.racing or self.early_stopping_rounds) and not is_rmsle:
            raise ValueError(
                "Racing and early stopping judge by RMSLE, so refit cannot use another "
                'metric. Pass scoring={"rmsle": rmsle_scorer, ...} and refit="rmsle".'
            )
        return name

    def _route_params(
        self, params: Params, scorers: Collection[str]
    ) -> Mapping[str, Params]:
        weights = omit_none({"sample_weight": params.get("sample_weight")})
        fit_params = omit_param(params, "groups")
        unrouted = {
            "estimator": prefix_sample_weight(self.estimator, fit_params),
            "splitter": {"groups": params.get("groups")},
            **{f"{name}_scorer": weights for name in scorers},
        }
        return route_params(self, "fit", params, unrouted)

    def _run_search(self, X: Features, y: ArrayLike, params: Params) -> Params:
        """Return the fitted attributes."""
        estimator = clone_estimator(self.estimator)
        scorers = resolve_scorers(self.scoring)
        # A plain function may return several metrics, which only its results name.
        if not callable(self.scoring) or is_metric_scorer(self.scoring):
            self._get_deciding_metric(list(scorers), scorers)
        X, targets = _splits.check_data(X, y, params)
        for key, value in params.items():
            if strip_prefix(key) == "sample_weight":
                params[key] = check_weights(value, len(targets), key)
        routed = self._route_params(params, scorers)
        y = _splits.get_fit_targets(y, targets)
        groups = _splits.read_row_groups(params.get("groups"), self.cv)
        data = _splits.Dataset(X, y, routed["estimator"], groups)
        candidates = list_candidates(self.param_grid, self.n_iter, self.random_state)
        check_candidates(estimator, candidates, targets)
        rules = {}
        if rounds := self.early_stopping_rounds:
            rules = plan_stopping(estimator, candidates, data.fit_params, rounds)
        cv = _splits.make_splitter(self.cv, groups is not None, shuffle=False)
        splits = _splits.compute_splits(cv, X, targets, routed["splitter"])

        def schedule_fits(executor: FoldExecutor[FoldScores]) -> None:
            runner = CandidateRunner(executor, rules)
            if self.racing:
                race_candidates(runner, _splits.is_exchangeable(cv))
            else:
                # One fold first tells the others how far their curves must reach.
                runner.run_folds(rules, 1)
                runner.run_folds(range(len(candidates)))
            runner.select_tree_counts()

        scorer_params = {name: routed[f"{name}_scorer"] for name in scorers}
        weights = params.get("sample_weight")
        scorer = FoldScorer(
            y, targets, weights, self.racing, scorers, scorer_params, self.error_score
        )
        results = evaluate_folds(
            estimator,
            candidates,
            data,
            splits,
            reduce=scorer,
            n_jobs=self.n_jobs,
            schedule=schedule_fits,
            verbose=self.verbose,
            pre_dispatch=self.pre_dispatch,
            raise_errors=self.error_score == "raise",
            predicts_training_rows=self.return_train_score,
            shares_work=all(map(is_metric_scorer, scorers.values())),
        )
        report_failures(results, self.error_score)
        for (index, _), result in results.items():
            for count in result.tree_counts:
                name = rules[index].count_param
                candidates[index] = {**candidates[index], name: count}
        table = build_cv_results(results, candidates, len(splits), self.error_score)
        attributes = self._summarize_results(results, table, scorers)
        if self.refit:
            start = perf_counter()
            best = clone_with_params(estimator, attributes["best_params_"])
            data.fit_all_rows(best)
            attributes.update(best_estimator_=best, refit_time_=perf_counter() - start)
        return {**attributes, "n_splits_": len(splits)}

    def _summarize_results(
        self, results: FitResults[FoldScores], table: Params, scorers: dict[str, Scorer]
    ) -> Params:
        """Return the attributes that describe the results and the best candidate."""
        is_dropped = table["dropped"] if self.racing else table.pop("dropped")
        names = [k.removeprefix("rank_test_") for k in table if k.startswith("rank_")]
        errors = {i: r.error for (i, _), r in reversed(results.items()) if r.error}
        is_single = isinstance(self.scoring, str | None) or callable(self.scoring)
        attributes: Params = {
            "cv_results_": table,
            "scorer_": scorers["score"] if is_single else scorers,
            "multimetric_": names != ["score"],
            "n_fits_": sum(result.fit_count for result in results.values()),
            "errors_": errors,
        }
        metric = self._get_deciding_metric(names, scorers)
        if metric and np.isnan(table[f"mean_test_{metric}"]).all():
            raise ValueError(
                "Every candidate failed on some fold, so none is best. The first "
                f"error was: {errors.get(0, 'the scorer gave NaN.')}"
            )
        if callable(self.refit):
            best = operator.index(self.refit(table))
            if not 0 <= best < len(is_dropped):
                raise IndexError(
                    f"best_index_ index out of range: refit returned {best} for "
                    f"{len(is_dropped)} candidates."
                )
            if is_dropped[best]:
                raise ValueError(
                    f"refit returned candidate {best}, which racing eliminated. Its "
                    "mean scores are NaN, so skip it, for example with np.nanargmax."
                )
        elif metric:
            best = int(table[f"rank_test_{metric}"].argmin())
        else:
            return attributes
        if metric:
            attributes["best_score_"] = float(table[f"mean_test_{metric}"][best])
        return attributes | {"best_index_": best, "best_params_": table["params"][best]}

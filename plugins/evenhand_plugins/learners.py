"""scikit-learn models for aligned rows, shared by the outcome and the propensity model."""

import functools
from typing import Any

import numpy as np

from evenhand.plugin import Category, DataError, FitError, Floats, Integers, Rows, UsageError
from evenhand.toolkit import suggest, usage

HELP = (
    "linear, boosting, forest, or the name of a scikit-learn class; in Python, also an estimator."
)

_MOST_BOOSTED_LEVELS = 255
_MOST_NARROW_INDICATORS = 500  # Beyond this they are sparse, for a model that takes them so.
_MOST_WIDE_CELLS = 100_000_000
_PREDICTED_CELLS = 10_000_000


class Learner:
    """A model fitted to rows.

    Categories are indicators, except for boosting, which splits them itself.
    """

    def __init__(
        self,
        model: object,
        rows: Rows,
        response: Floats,
        *,
        classify: bool,
        seed: int,
    ) -> None:
        self._sizes = {
            name: len(variable.levels)
            for name, variable in rows.variables.items()
            if isinstance(variable, Category)
        }
        self._whole = {
            name
            for name, size in self._sizes.items()
            if model == "boosting" and size <= _MOST_BOOSTED_LEVELS
        }
        known = {
            name: rows[name][~np.isnan(rows[name])]
            for name in rows.variables
            if name not in self._sizes
        }
        self._scales = {
            name: (values.mean(), values.std() or 1.0) if len(values) else (0.0, 1.0)
            for name, values in known.items()
        }
        self._with_blanks = [name for name, values in known.items() if len(values) < len(rows)]
        self._indicated = {
            name: size for name, size in self._sizes.items() if name not in self._whole
        }
        self._indicators = sum(self._indicated.values())
        is_wide = self._indicators > _MOST_NARROW_INDICATORS
        self._classify = classify
        self._estimator = _estimator(model, classify, len(self._whole), seed, is_wide=is_wide)
        self._is_sparse = is_wide and _takes_sparse(self._estimator)
        if is_wide and not self._is_sparse:
            self._require_room(len(rows))
        self._fit(rows, response, seed)

    def _fit(self, rows: Rows, response: Floats, seed: int) -> None:
        from sklearn.utils.validation import has_fit_parameter

        weights = rows.weights / rows.weights.mean()
        extras = {"sample_weight": weights}
        if not has_fit_parameter(self._estimator, "sample_weight"):
            # Without weights, a row counts as often as its weight rounds to at random.
            jitter = np.random.default_rng(seed).random(len(rows))
            times = np.floor(weights + jitter).astype(np.intp)
            rows = rows.take(np.arange(len(rows)).repeat(times))
            response = response.repeat(times)
            extras = {}
        matrix = self._matrix(rows)
        try:
            with _one_openmp_thread():
                self._estimator.fit(matrix, response, **extras)
        except ValueError as error:
            message = (
                f"{type(self._estimator).__name__} cannot be fitted: {str(error).splitlines()[0]}"
            )
            raise FitError(message, "Choose another model.") from error

    def predict(self, rows: Rows) -> Floats:
        """The expected response: for a classifier, the chance of a 1."""
        width = len(rows.variables) + (0 if self._is_sparse else self._indicators)
        size = _PREDICTED_CELLS // max(width, 1)
        return np.concatenate([self._predict(self._matrix(own)) for own in rows.in_batches(size)])

    def _predict(self, matrix: Any) -> Floats:
        with _one_openmp_thread():
            predicted = (
                self._estimator.predict_proba(matrix)[:, -1]
                if self._classify
                else self._estimator.predict(matrix)
            )
        return np.asarray(predicted, dtype=np.float64)

    def _require_room(self, rows: int) -> None:
        if rows * self._indicators <= _MOST_WIDE_CELLS:
            return
        widest = max(self._indicated, key=self._indicated.__getitem__)
        raise DataError(
            f"{widest} has {self._indicated[widest]:,} levels, and "
            f"{type(self._estimator).__name__} takes no sparse indicators: {rows:,} rows of "
            f"{self._indicators:,} are past the limit of {_MOST_WIDE_CELLS:,} values.",
            f"Merge levels with {usage('merge_below')}, leave the variable out, or use the model "
            "linear or forest.",
            variable=widest,
        )

    def _matrix(self, rows: Rows) -> Any:
        from scipy import sparse

        columns = [rows[name][:, None] for name in self._sizes if name in self._whole]
        columns += [self._indicators_of(rows[name], size) for name, size in self._indicated.items()]
        columns += [
            np.nan_to_num((rows[name][:, None] - centre) / spread)
            for name, (centre, spread) in self._scales.items()
        ]
        columns += [np.isnan(rows[name][:, None]) for name in self._with_blanks]
        if self._is_sparse:
            return sparse.hstack(columns, format="csr", dtype=np.float64)
        return np.hstack(columns, dtype=np.float64)

    def _indicators_of(self, codes: Integers, size: int) -> Any:
        from scipy import sparse

        if not self._is_sparse:
            return codes[:, None] == np.arange(size)
        # Trees take only 32-bit indices.
        starts = np.arange(len(codes) + 1, dtype=np.int32)
        return sparse.csr_array(
            (np.ones(len(codes)), codes.astype(np.int32), starts),
            shape=(len(codes), size),
        )


def _takes_sparse(estimator: Any) -> bool:
    from sklearn.utils import get_tags

    return hasattr(estimator, "__sklearn_tags__") and bool(get_tags(estimator).input_tags.sparse)


def _one_openmp_thread() -> Any:
    """For this thread and this call only.

    Boosting's threads spin while they wait, a hundredfold on a busy machine.
    """
    return _openmp().limit(limits=1)


@functools.cache
def _openmp() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="openmp")


def _estimator(model: Any, classify: bool, categories: int, seed: int, *, is_wide: bool) -> Any:
    from sklearn.base import clone, is_classifier

    estimator = (
        _named(model, classify, categories, is_wide=is_wide) if isinstance(model, str) else model
    )
    if (
        not hasattr(estimator, "get_params")
        or is_classifier(estimator) != classify
        or (classify and not hasattr(estimator, "predict_proba"))
    ):
        raise UsageError(
            f"{model} is not a scikit-learn "
            f"{'classifier with probabilities' if classify else 'regressor'}.",
        )
    estimator = clone(estimator)
    unseeded = [
        name
        for name, value in estimator.get_params().items()
        if name.endswith("random_state") and value is None
    ]
    return estimator.set_params(**dict.fromkeys(unseeded, seed))


def _named(model: str, classify: bool, categories: int, *, is_wide: bool) -> Any:
    if model == "linear":
        from sklearn.linear_model import LogisticRegression, Ridge

        # The faintest ridge settles redundant indicators, and levels in which everyone gave one
        # answer. Renamed in 1.10.
        faint = {"alpha": 1e-3} if "alpha" in LogisticRegression().get_params() else {"C": 1e3}
        # Cholesky's method holds columns x columns values, and conjugate gradients none.
        if classify:
            return LogisticRegression(
                **faint,
                solver="newton-cg" if is_wide else "newton-cholesky",
                tol=1e-7,
            )
        return Ridge(1e-6, solver="sparse_cg" if is_wide else "cholesky", tol=1e-10)
    from sklearn import ensemble
    from sklearn.utils import all_estimators

    if model == "boosting":
        boosting = (
            ensemble.HistGradientBoostingClassifier
            if classify
            else ensemble.HistGradientBoostingRegressor
        )
        return boosting(
            max_depth=3,
            max_iter=300,
            l2_regularization=5.0,
            early_stopping=True,
            validation_fraction=0.2,
            categorical_features=list(range(categories)) or None,
        )
    if model == "forest":
        forest = ensemble.RandomForestClassifier if classify else ensemble.RandomForestRegressor
        return forest(min_samples_leaf=20)
    classes = dict(all_estimators(["classifier", "regressor"]))
    try:
        return classes[model]()
    except KeyError, TypeError:
        raise UsageError(
            f"There is no model {model!r} that runs by name.",
            suggest(model, ["linear", "boosting", "forest", *classes]),
        ) from None

"""Why a fit lacks what another kind of fit has."""

from evenhand.errors import UsageError, listing
from evenhand.fits.estimating import EstimatingFit
from evenhand.methods.contracts import OutcomeModel
from evenhand.usage import usage


class NotGivenError(UsageError, AttributeError):
    """Something that only another kind of fit has. `hasattr` takes it for a no."""


def no_draws(fit: EstimatingFit) -> UsageError:
    return UsageError(f"{fit.name} gives no posterior draws.")


def no_seats(fit: EstimatingFit) -> UsageError:
    return UsageError(
        f"{fit.name} gives no posterior draws, and seats are counted in joint draws of all the "
        "areas.",
        f"Use a model that has them, such as {usage('method', 'mrp')}.",
    )


def no_predictions(fit: EstimatingFit) -> UsageError:
    return UsageError(
        f"The estimates of {fit.method.name} are not the mean of one model's predictions, so it "
        "has none for a row.",
        f"Use one of {listing(_installed_models(fit), 30)}, with the population's rows or cells.",
    )


def no_cross_validation(fit: EstimatingFit) -> UsageError:
    own = [part.name for part in fit.method.parts() if isinstance(part, OutcomeModel)]
    return UsageError(
        "Cross-validation needs one model that predicts each respondent's answer, which "
        f"{fit.name} is not.",
        f"These are: {listing(own or _installed_models(fit))}.",
    )


def _installed_models(fit: EstimatingFit) -> list[str]:
    return [model.name for model in fit.context.registry.methods(OutcomeModel)]


# By the name of the attribute that a fit lacks.
OF_WEIGHTS = {
    "weights": "weights",
    "weighted_sample": "weights",
    "save_weights": "weights",
    "replicates": "replicate weights",
    "regress": "a regression",
    "joint_tests": "a regression",
    "test": "tests of association",
    "survival": "survival curves",
}
OF_MODELS = {
    "draws": no_draws,
    "to_arviz": no_draws,
    "seats": no_seats,
    "cross_validate": no_cross_validation,
    "_held_out": no_cross_validation,
    "predict": no_predictions,
    "save_predictions": no_predictions,
}

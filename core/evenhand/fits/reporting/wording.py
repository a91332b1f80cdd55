"""Says what a fit did to the sample, and what each result is of."""

from evenhand.fits.record import Asked, Call, FitRecord
from evenhand.methods.unadjusted import Unadjusted


def what_was_done(record: FitRecord) -> str:
    within = record.settings.within
    steps = []
    if record.has_base_weights:
        column = record.provenance["sample"].get("base_weight")
        steps.append(
            f"weighted by the base weights in {column}" if column else "weighted by their design",
        )
    if not issubclass(record.method, Unadjusted):
        terms = ", ".join(record.provenance["on"])
        on = f" on {terms}" if terms else ""
        each = f" within each {within}" if within else ""
        if record.has_one_model_of_waves:
            each += " in one model of all waves"
        elif record.wave:
            each += f" in each {record.wave}"
        clause = record.account.clause and f", {record.account.clause}"
        steps.append(f"adjusted by {record.name}{on}{each}{clause}")
    elif within:
        steps.append(f"scaled to the size of each {within}")
    if column := record.settings.multiply_by:
        is_modelled = record.weights is None
        steps.append(f"counted by a model of {column}" if is_modelled else f"weighted by {column}")
    return ", then ".join(steps) or "not adjusted"


def title_of(asked: Asked, record: FitRecord, part: str) -> str:
    """A crosstab's own title and base come first. Like wordings are told apart by their names."""
    wording = record.wordings[asked.outcome]
    request = record.requests.get((asked.outcome, asked.where, asked.multiplied_by))
    if request and request.title:
        wording = request.title
    titles = [*record.wordings.values(), *(own.title for own in record.requests.values())]
    if titles.count(wording) > 1:
        wording = f"{wording} ({asked.outcome})"
    wording = _standardised(f"{wording} ({part})" if part else wording, asked.standard)
    if asked.multiplied_by != record.settings.multiply_by:
        wording += f" (weighted by {asked.multiplied_by})"
    if request and request.base:
        return f"{wording} (Base: {request.base})"
    return among(wording, asked.where)


def title_of_call(call: Call) -> str:
    first, second, *_ = call.arguments
    titles = {
        "joint_tests": f"Tests of the terms of {first}",
        "differences": "Differences between groups",
        "ratios": "Ratios between groups",
        "changes": "Changes from the previous wave",
        "test": "Tests of association",
        "survival": f"Share without {second}, by {first}",
    }
    title = titles.get(call.method, str(first))
    return among(_standardised(title, dict(call.keywords).get("standardize")), call.where)


def _standardised(title: str, standard: str | None) -> str:
    return f"{title}, standardised to {standard}" if standard else title


def among(title: str, where: str | None) -> str:
    if not where:
        return title
    return f"{title} (where {where})" if title.endswith(("?", ".")) else f"{title}, where {where}"

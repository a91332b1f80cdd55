"""`check` on stacked imputations: each by itself, and then whether they can be pooled."""

import polars as pl

from evenhand.errors import DataError, FitError
from evenhand.fits.fitting import fit_stack
from evenhand.fits.imputations.stack import Stack
from evenhand.methods.contracts import Weighter
from evenhand.studies.checking import Check, by_severity, check_setup
from evenhand.studies.rehearsal import Requests


def check_stack(stack: Stack, requests: Requests) -> Check:
    """A finding is told once, of the first imputation that has it. So is the bias."""
    checks = [check_setup(own.setup, own.groups, requests) for own in stack.imputations]
    findings = pl.concat(
        check.findings.with_columns(preface=pl.lit(own.preface))
        for check, own in zip(checks, stack.imputations, strict=True)
    )
    is_shared = pl.col("preface").n_unique().over("group", "finding") == len(checks)
    told = pl.when(is_shared).then("finding").otherwise(pl.concat_str("preface", "finding"))
    findings = findings.with_columns(told=told).unique(["group", "finding"], maintain_order=True)
    findings = findings.with_columns(finding="told").drop("preface", "told")
    # A model would have to be fitted in full to show its groups.
    first = stack.imputations[0]
    method = (first.groups[0].setup if first.groups else first.setup).method
    if all(check.ok for check in checks) and isinstance(method, Weighter):
        findings = pl.concat([findings, *_faults_of_pooling(stack, requests)])
    return Check(by_severity(findings), checks[0].bias)


def _faults_of_pooling(stack: Stack, requests: Requests) -> list[pl.DataFrame]:
    try:
        fit = fit_stack(stack)
        if requests.outcomes:
            fit.estimate(requests.outcomes, requests.by, requests.stat)
        if requests.formula:
            fit.regress(requests.formula, requests.family)
    except (DataError, FitError) as error:
        return [Check.of_unreadable(DataError(error.faults)).findings]
    return []

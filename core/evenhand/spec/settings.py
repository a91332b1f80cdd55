"""The options that every method shares."""

import codecs
import re
from collections.abc import Collection
from dataclasses import replace
from typing import Any, Literal, Self

from evenhand.errors import UsageError, suggest
from evenhand.options import Options, option
from evenhand.spec.names import names_among, recodes_among
from evenhand.spec.variables import split_names
from evenhand.tables.dataset import matching_name
from evenhand.usage import usage

VARIANCES = ("taylor", "bootstrap", "jackknife", "brr", "fay:0.5")
_LEAST_POPULATION_ROWS = 1_000
_VARIANCE = re.compile(r"taylor|bootstrap|jackknife|brr|fay:0?\.[0-9]+")


def text_encoding(name: str) -> str | None:
    """Its name among Python's codecs."""
    try:
        b"a".decode(name, "replace")
    except LookupError, ValueError:
        return None
    return codecs.lookup(name).name


class Settings(Options):
    """Keywords of `adjust`, and options of the commands.

    The command line shows these help texts.
    """

    categorical: str | tuple[str, ...] = option(
        (),
        "Variables to read as categories, whatever they hold.",
    )
    numeric: str | tuple[str, ...] = option(
        (),
        "Variables to read as quantities, however few their values.",
    )
    cut: dict[str, str | tuple[float, ...]] = option(
        {},
        "Cut a quantity at edges (age=30,45,65), population quantiles (age=q5) or the margins' "
        "bands (age=margins).",
    )
    recode: dict[str, dict[object, object]] = option(
        {},
        "Rename or merge a level, on whichever side has it.",
    )
    level_order: dict[str, str | tuple[str | float, ...]] = option(
        {},
        "All of a variable's levels, in the order that tables and models are to give them.",
    )
    keep_codes: str | tuple[str, ...] = option(
        (),
        "Variables whose values all count, though one looks like a missing code or a total.",
    )
    keep_blanks: str | tuple[str, ...] = option(
        (),
        "Variables whose blanks are taken as they are: like the population's, or in an outcome "
        "as no answer.",
    )
    define: dict[str, str] = option(
        {},
        "Add a column to the sample, computed by a DuckDB expression.",
    )
    multi: dict[str, str | tuple[str, ...]] = option(
        {},
        "Make one outcome of tick boxes or a grid (brands=q3_*), or of a column of delimited "
        "codes.",
    )
    multi_delimiter: dict[str, str] = option(
        {},
        "What parts the options in a set of one column, where its cells leave that open.",
    )
    net: dict[str, dict[str, str | tuple[str | float, ...]]] = option(
        {},
        "Add a row for those who gave any of these answers.",
    )
    lead: dict[str, dict[str, str]] = option(
        {},
        "Add a row for one answer's share less another's. Either side may be a sum.",
    )
    mean: dict[str, str | tuple[str | float, ...] | dict[str | float, float]] = option(
        {},
        "Add a row for a scale's mean, over these levels only: q1=1..5, q1=Poor,Fair,Good or "
        "q1=Poor=0,Good=100.",
    )
    question: dict[str, str] = option(
        {},
        "An outcome's wording for tables and the report, in place of the file's label.",
    )
    sample_where: str | None = option(
        None,
        "A DuckDB condition: only these rows are the sample, before any adjustment.",
    )
    encoding: str | None = option(
        None,
        "That of text files which are not UTF-8; Windows-1252 if unset.",
    )
    match_by: Literal["label", "code"] | None = option(
        None,
        "How labelled levels match the other side's, where the two ways disagree.",
    )
    merge_below: int | None = option(
        None,
        "Merge levels with fewer respondents than this, with a neighbour or the next smallest.",
        ge=1,
    )
    within: str | None = option(
        None,
        "Adjust each group of this variable separately, to its own targets.",
    )
    within_shares: dict[object, float] = option(
        {},
        "How those groups mix, if not by their population.",
    )
    wave: str | None = option(
        None,
        "A tracker's waves: each is adjusted by itself, and has its own estimates.",
    )
    wave_order: str | tuple[str | float, ...] = option(
        (),
        "The waves from first to last, where their names and dates leave that open.",
    )
    rolling: int | None = option(
        None,
        "Estimate the average of each wave and those before it, this many in all.",
        ge=2,
    )
    population_where: str | None = option(None, "A SQL condition that restricts the population.")
    population_size: float | None = option(
        None,
        "The population's size, which gives shares a scale.",
        gt=0,
    )
    population_rows: int | Literal["all"] | None = option(
        None,
        "The most rows to fetch of a frame, or all. A larger frame gives a subsample. Unset, it is "
        "500,000, or 30 for each respondent if that is more.",
    )
    margins: object = option(
        None,
        "Margins for the variables that the population's table lacks.",
    )
    household_margins: object = option(
        None,
        "Margins that count households, to be met along with those of persons.",
    )
    impute: str | tuple[str, ...] = option(
        (),
        "Adjustment variables whose blanks are filled in, or all.",
    )
    impute_from: str | tuple[str, ...] = option(
        (),
        "Other columns that predict those blanks, such as the outcomes.",
    )
    unmatched: Literal["error", "keep", "drop"] = option(
        "error",
        "Respondents whose level has no target: hold them at their sample share, or give no "
        "weight.",
    )
    unsampled: Literal["error", "drop"] = option(
        "error",
        "Population levels or cells with no respondents: drop leaves them out and renormalises.",
    )
    bounds: tuple[float, float] | None = option(
        None,
        "Limits on weight / base weight, both at one total.",
    )
    trim: str | tuple[str | float, str | float] | None = option(
        None,
        "Limits on the final weights: multiples of their mean (0.3,4), or percentiles (p1,p99).",
    )
    scale: Literal["mean", "population"] = option(
        "mean",
        "Weights average 1 over the rows kept, or add up to the population.",
    )
    where: str | None = option(
        None,
        "A DuckDB condition: estimate in this subpopulation, after adjusting the whole sample.",
    )
    multiply_by: str | None = option(
        None,
        "Multiply the weights by this probability, such as turnout, after the adjustment.",
    )
    standardize: object = option(
        None,
        "Margins of a standard population, whose mix each group's mean is given.",
    )
    blanks: Literal["answered", "adjust"] | None = option(
        None,
        "Blank outcomes: estimate among those who answered, or adjust them afresh to the "
        "population.",
    )
    variance: str | None = option(
        None,
        "How errors are found. Unset, they come from the sample's own replicates if it has any, "
        "are linearised where the method allows, and are else bootstrapped.",
    )
    lonely: Literal["adjust", "average", "certainty"] | None = option(
        None,
        "The variance of a stratum with one cluster, as in R's survey. Unset, it is an error.",
    )
    replicates: int | None = option(
        None,
        "The number of bootstrap replicates; 200 if unset.",
        ge=2,
        le=100_000,
    )
    confidence: float = option(0.95, "The level of intervals.", gt=0, lt=1)
    benchmark: dict[str, float] = option(
        {},
        "A known value to check against, as in systolic=125 or smoker:yes=0.18.",
    )
    small_base: int = option(
        30,
        "Mark estimates whose effective number of respondents is below this.",
        ge=0,
    )
    seed: int = option(0, "The seed of everything random.", ge=0)

    @property
    def wants_replicates(self) -> bool:
        return self.variance not in (None, "taylor") or self.replicates is not None

    @property
    def is_of_whole(self) -> bool:
        """Whether estimates are of the whole population, as it is."""
        return self.where is None and self.standardize is None and self.multiply_by is None

    @property
    def quantities(self) -> list[str]:
        """The variables that the user says are numbers."""
        return [*split_names(self.numeric), *self.cut]

    @property
    def named_variables(self) -> list[str]:
        return [
            *self.quantities,
            *self.recode,
            *self.level_order,
            *split_names(self.categorical),
            *split_names(self.keep_blanks),
        ]

    def keeps_codes(self, column: str) -> bool:
        return matching_name(column, split_names(self.keep_codes)) is not None

    def among(self, columns: Collection[str]) -> Self:
        """With whole names, where a column's own comma or colon has parted one."""
        if not any("," in column or ":" in column for column in columns):
            return self
        lists: dict[str, Any] = {
            field: tuple(names_among(getattr(self, field), columns))
            for field in ("categorical", "numeric", "keep_codes", "keep_blanks")
        }
        return replace(self, **lists, recode=recodes_among(self.recode, columns))

    def changed(self) -> list[str]:
        """The options that are not at their defaults."""
        values = {name: getattr(self, name) for name in self.declared()}
        defaults = {name: declared.default for name, declared in self.declared().items()}
        # A frame cannot be compared with None.
        return [
            name
            for name, value in values.items()
            if value is not None and (defaults[name] is None or value != defaults[name])
        ]

    def __post_init__(self) -> None:
        if self.encoding and text_encoding(self.encoding) is None:
            raise UsageError(
                f"There is no encoding {self.encoding!r}.",
                "Name one such as cp1250 or shift_jis.",
            )
        if isinstance(self.population_rows, int) and self.population_rows < _LEAST_POPULATION_ROWS:
            raise UsageError(
                f"{self.population_rows:,} rows are too few to stand for a population.",
                f"Give {usage('population_rows')} at least {_LEAST_POPULATION_ROWS:,}, or all.",
            )
        if self.within_shares and not self.within:
            raise UsageError(f"{usage('within_shares')} needs {usage('within')}.")
        if self.rolling and not self.wave:
            raise UsageError(f"{usage('rolling')} needs {usage('wave')}.")
        if self.wave_order and not self.wave:
            raise UsageError(f"{usage('wave_order')} needs {usage('wave')}.")
        if self.wave and self.within:
            raise UsageError(
                f"{usage('within')} cannot split a wave, which is itself adjusted separately.",
                f"Cross the variables with the group, as in {usage('on', self.within + ':age')}.",
            )
        if self.variance and not _VARIANCE.fullmatch(self.variance):
            raise UsageError(
                f"The option variance cannot be {self.variance!r}.",
                suggest(self.variance, VARIANCES),
            )
        if self.variance == "taylor" and self.replicates:
            raise UsageError(
                "A linearised variance has no replicates.",
                f"Leave out {usage('replicates')}.",
            )
        if self.bounds and not 0 <= self.bounds[0] < 1 < self.bounds[1]:
            raise UsageError(
                f"The bounds {self.bounds[0]:g},{self.bounds[1]:g} cannot hold: weight / base "
                "weight averages 1.",
                "Give a lower bound from 0 to below 1 and an upper bound above 1, such as 0.3,3.",
            )

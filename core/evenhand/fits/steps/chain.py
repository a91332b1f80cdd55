"""Joins a step to the fits that stand as its sample or its population."""

import contextlib
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from evenhand.alignment.expressions.evaluation import SampleShaper, rows_meeting
from evenhand.alignment.reader import SampleReader
from evenhand.arrays import Flags, Integers
from evenhand.design.chained import ChainedDesign
from evenhand.errors import DataError, UsageError, counted, listing
from evenhand.fits.setup import has_imported_replicates
from evenhand.fits.steps.earlier import Earlier, fit_in, read_earlier
from evenhand.fits.steps.inheriting import Inherited, inherit
from evenhand.fits.steps.linking import places_in, require_all_found, with_columns_of
from evenhand.fits.steps.population import FitTabulator
from evenhand.inference.variance.resampling import USUAL_REPLICATES
from evenhand.problem.context import Context
from evenhand.spec.settings import Settings
from evenhand.spec.sides import Population, Sample
from evenhand.tables.connector import Source
from evenhand.tables.dataset import Dataset, matching_name
from evenhand.usage import OF_POPULATION, usage

_UNLINKED = "none"
_OF_DESIGN = ("base_weight", "strata", "cluster", "fpc")
_OF_REPLICATES = ("replicate_weights", "replicate_type", "replicate_scales")


class Chain:
    """`of_sample` and `of_population` are the fits that were given as those sides, if any.

    `source` is the one whose rows the sample's are. For a nested sample it is the population's.
    """

    def __init__(
        self,
        sample: Sample,
        population: object,
        settings: Settings,
        context: Context,
    ) -> None:
        self._given = sample
        self._settings = settings
        self._context = context
        self._places: Integers | None = None  # In the source, of the rows of a linked table.
        self._members = np.zeros(0, dtype=bool)  # The population's rows that count.
        ours = fit_in(sample)
        theirs = fit_in(population)
        if ours is not None:
            _require_whole(sample)
        if theirs is not None:
            _require_plain_population(population, settings)
        self.of_sample = None if ours is None else read_earlier(ours, context)
        self.of_population = self.of_sample
        if theirs is not ours:
            self.of_population = None if theirs is None else read_earlier(theirs, context)
        self.source = self._find_source()
        if self.source:
            _require_no_design(sample, takes_link=self.of_population is not None)
            _require_first_variance(settings, self.source.steps[0])
        if self.is_nested and settings.impute:
            raise UsageError(
                "The fit that is the population has the same blanks as its respondents, so blank "
                "is a level like any other.",
                f"Leave out {usage('impute')}. For a quantity, add {usage('cut')}.",
            )
        for note in self.source.notes if self.source else ():
            context.note(note)
        for note in self.of_population.notes if self.of_population and not self.is_nested else ():
            context.note(f"In the population's fit: {note}")

    @property
    def is_nested(self) -> bool:
        return self.of_population is not None and self.source is self.of_population

    @property
    def sample(self) -> Sample:
        """Its link to a fit is settled here, and it keeps that fit's id."""
        given = self._given
        if self.of_population:
            given = replace(given, link=None)
        if self.of_sample and not given.id:
            given = replace(given, id=self.of_sample.id)
        return given

    @property
    def sources(self) -> list[Source]:
        return [source for fit in self._fits.values() if fit for source in fit.sources]

    @property
    def _fits(self) -> dict[str, Earlier | None]:
        return {"sample": self.of_sample, "population": self.of_population}

    @property
    def provenance(self) -> dict[str, Any]:
        """The steps before this one, which sides are fits, and a separate population's steps."""
        provenance: dict[str, Any] = {"steps": list(self.source.steps)} if self.source else {}
        if fits := [role for role, fit in self._fits.items() if fit]:
            provenance["fits"] = fits
        if self.of_population and not self.is_nested:
            provenance["population_steps"] = list(self.of_population.steps)
        if self.of_population and self._given.link:
            provenance["link"] = self._given.link
        return provenance

    def _find_source(self) -> Earlier | None:
        link = self._given.link
        if self.of_population is None:
            return self.of_sample
        if self.of_sample and self.of_sample.is_same(self.of_population):
            if link == _UNLINKED:
                raise UsageError(
                    "The sample and the population are one fit, so they are not separate.",
                    f"Leave out {usage('link')}.",
                )
            return self.of_population
        if link == _UNLINKED:
            return self.of_sample
        separate = f"If they are separate samples, add {usage('link', _UNLINKED)}."
        if self.of_sample:
            raise UsageError(
                "The sample and the population are different fits, which may share respondents.",
                f"For some of the population's own rows, give that fit as the sample too, with "
                f"{usage('sample_where')}. {separate}",
            )
        if not (link or (self._given.id and self.of_population.id)):
            raise UsageError(
                "The population is a fit, and nothing says whether the respondents are among its "
                "rows.",
                f"If they are, name the column that finds them, as in {usage('link', 'id')}. "
                f"{separate}",
            )
        return self.of_population

    def linked(self, rows: Dataset) -> Dataset:
        """A table of respondents gains the other columns of the fit that they are nested in."""
        if not (self.of_population and self.is_nested):
            return rows
        theirs = self._given.link or str(self.of_population.id)
        self._places = places_in(self.of_population.rows, theirs, rows, self._key)
        return with_columns_of(self.of_population.rows, self._places, rows)

    @property
    def _key(self) -> str:
        return self._given.link or str(self._given.id)

    def inherited(self, columns: Collection[str]) -> Inherited:
        """This step's settings, with those by which the earlier fits read these columns."""
        taken: set[str] = set()
        earlier_order = self.source.settings.wave_order if self.source else ()
        order = self._settings.wave_order or earlier_order
        self._settings = replace(self._settings, wave=self._wave(), wave_order=order)
        for fit in filter(None, [self.source, None if self.is_nested else self.of_population]):
            self._settings, own = inherit(self._settings, fit.settings, columns)
            taken |= own
        if recoded := sorted(taken & self._settings.recode.keys()):
            self._context.note(f"The earlier step's recodes of {listing(recoded)} still hold.")
        return Inherited(self._settings, taken)

    def _wave(self) -> str | None:
        """A later step keeps the waves apart that an earlier one did."""
        given = self._settings.wave
        if self.of_population and (given or self.of_population.settings.wave):
            raise UsageError(
                "A fit cannot be the population where either side has waves.",
                f"Adjust one wave at a time, with {usage('sample_where')}.",
            )
        earlier = self.source.settings.wave if self.source else None
        if given and earlier and not matching_name(given, [earlier]):
            raise UsageError(
                f"The earlier step's waves are those of {earlier}.",
                f"Leave out {usage('wave')}.",
            )
        return given or earlier

    def tabulator(self) -> FitTabulator:
        earlier = self.of_population
        assert earlier is not None
        rows = self._with_definitions(earlier.rows) if self.is_nested else earlier.rows
        self._members = earlier.design.weights > 0
        if self._settings.population_where:
            self._members &= self._meeting_condition(rows)
        return FitTabulator(earlier, rows, self._members, self._settings, self._context)

    def _with_definitions(self, rows: Dataset) -> Dataset:
        """Those that the population's own columns allow, so that they can be adjusted on."""
        for name, sql in self._settings.define.items():
            settings = replace(self._settings, define={name: sql}, sample_where=None)
            with contextlib.suppress(DataError, UsageError):
                rows = SampleShaper(settings, None, lambda _: None).shape(rows)
        return rows

    def _meeting_condition(self, rows: Dataset) -> Flags:
        if not self.is_nested:
            raise UsageError(
                f"{usage('population_where')} cannot restrict a separate sample's fit.",
                f"Make that fit with {usage('sample_where')}.",
            )
        settings = self._settings
        recode = {
            name: rules
            for name, rules in settings.recode.items()
            if matching_name(name, rows.frame.columns)
        }
        reader = SampleReader(rows, None, Settings(recode=recode, keep_codes=settings.keep_codes))
        return rows_meeting(reader, str(settings.population_where), self._context.note)

    def design_of(self, rows: Dataset) -> ChainedDesign | None:
        """For the rows that `sample_where` has left."""
        if self.source is None:
            return None
        design = self.source.design
        places = design.rows if self._places is None else self._places
        if rows.selection:
            places = places[rows.selection.kept]
        if self._places is not None:
            require_all_found(places, rows, self._key, self.source.rows)
        if lost := int((design.weights[places] == 0).sum()):
            self._context.note(f"The earlier step gave no weight to {counted(lost, 'row')}.")
        if self.is_nested:
            self._settle_outsiders(rows, ~self._members[places] & (design.weights[places] > 0))
            design = replace(design, weights=design.weights * self._members, is_nested=True)
        weighted = np.count_nonzero(design.weights[places])
        if not weighted:
            raise DataError(f"None of the rows of {rows.name} has a weight from the earlier step.")
        is_selection = bool(weighted < np.count_nonzero(design.weights))
        if self.is_nested and not is_selection:
            raise UsageError(
                "The sample has every row of the fit that is its population.",
                f"Say who responded, as in {usage('sample_where', 'responded = 1')}.",
            )
        design = replace(design, is_selection=is_selection)
        return design if np.array_equal(places, design.rows) else design.at(places)

    def _settle_outsiders(self, rows: Dataset, failing: Flags) -> None:
        """Nested respondents who fail `population_where` are unmatched."""
        if not failing.any():
            return
        found = f"{counted(int(failing.sum()), 'respondent')} outside the population's condition"
        if self._settings.unmatched != "drop":
            raise DataError(
                f"The sample has {found} ({rows.name_rows(failing)}).",
                f"Give them no weight with {usage('unmatched', 'drop')}.",
            )
        self._context.note(f"Dropped {found}.")


def _require_whole(sample: Sample) -> None:
    if sample.table or sample.query or sample.header_rows:
        raise UsageError(
            "A fit has no tables, queries or header rows.",
            f"To keep some of its rows, use {usage('sample_where')}.",
        )


def _require_plain_population(population: object, settings: Settings) -> None:
    if isinstance(population, Population):
        given = [name for name in OF_POPULATION if getattr(population, name) is not None]
        if given:
            raise UsageError(
                "A fit brings its own rows, weights and design to be the population.",
                f"Leave out {listing(usage(f'population_{name}') for name in given)}.",
            )
    if settings.margins is not None:
        raise UsageError(
            f"A fit as the population takes no {usage('margins')}.",
            "Adjust to the margins in a further step.",
        )


def _require_no_design(sample: Sample, *, takes_link: bool) -> None:
    if sample.imputation_id:
        raise UsageError(
            "Stacked imputations cannot be linked to an earlier step.",
            f"Give one row for each respondent, and fill the blanks with {usage('impute')}.",
        )
    options = [*_OF_DESIGN, *_OF_REPLICATES, *([] if takes_link else ["link"])]
    if given := [name for name in options if getattr(sample, name) is not None]:
        raise UsageError(
            "The earlier step already holds the sample's weights and design.",
            f"Give {listing(map(usage, given))} to the first step, and not to this one.",
        )


def _require_first_variance(settings: Settings, first: Mapping[str, Any]) -> None:
    """A later step may name the first one's replicates, so as to have them written."""
    own = first["settings"]
    kind = own.get("variance", "bootstrap").replace("taylor", "bootstrap")
    count = own.get("replicates", USUAL_REPLICATES) if kind == "bootstrap" else None
    is_imported = has_imported_replicates(first)
    for option, made in (("variance", kind), ("replicates", count)):
        asked = getattr(settings, option)
        if asked is None or (asked == made and not is_imported):
            continue
        way_out = f"Leave out {usage(option)}."
        if not (is_imported or asked == "taylor"):
            way_out = (
                f"Give {usage(option, asked)} to the first step. To write the replicates as they "
                f"are, use {usage('variance', kind)}."
            )
        raise UsageError("A later step's errors come from the first step's replicates.", way_out)

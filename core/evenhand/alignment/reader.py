"""Reads the sample's columns as the options say: recoded, cut, as numbers or as categories."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from evenhand.alignment.coding import (
    code_bands,
    code_category,
    in_stated_order,
    require_numeric_recodes,
    require_recoded_levels,
)
from evenhand.alignment.variable_options import VariableOptions
from evenhand.arrays import Flags, Floats, Integers
from evenhand.errors import DataError, EvenhandError, UsageError, listing
from evenhand.population.missing_codes import require_no_missing_code
from evenhand.population.tabulator import Tabulator, quantile_edges
from evenhand.spec.settings import Settings
from evenhand.spec.variables import Category, Term
from evenhand.tables.dataset import Dataset, matching_name
from evenhand.tables.factors import factorize, translate
from evenhand.tables.labels import Codebook, in_labels
from evenhand.tables.levels import Level, level_of, match_key, require_few_levels
from evenhand.tables.wave_order import in_order_of_time
from evenhand.usage import usage

Edges = tuple[float, ...]


class SampleReader:
    """The sample's columns, read as the user's options say.

    It asks the population for its labels and any edges when it is made, and from then on is plain
    data. `sample` is the table as it is written back, and `answers` the same with the missing codes
    that are recoded. `rows` are the respondents that the population stands for.
    """

    def __init__(
        self,
        sample: Dataset,
        tabulator: Tabulator | None,
        settings: Settings,
        rows: Flags | None = None,
        options: VariableOptions | None = None,
    ) -> None:
        self.sample = sample
        self.rows = np.ones(sample.frame.height, dtype=bool) if rows is None else rows
        self.settings = settings
        self.options = options or VariableOptions(sample, settings)
        self.answers = sample.for_recodes(self.options.recodes)
        self._population_codebooks: dict[str, Codebook] = {}
        if tabulator:
            self._population_codebooks = {
                column: tabulator.codebook(column) for column in sample.frame.columns
            }
        self._recodes = {
            name: in_labels(rules, *self.codebooks(name))
            for name, rules in self.options.recodes.items()
        }
        self._edges = {column: self._find_edges(column, tabulator) for column in self.options.cuts}

    def against(
        self,
        tabulator: Tabulator | None,
        settings: Settings,
        rows: Flags | None = None,
    ) -> SampleReader:
        """For a part of the same fit, such as a group."""
        return SampleReader(
            self.sample,
            tabulator,
            settings,
            self.rows if rows is None else rows,
            self.options,
        )

    def of_rows(self, positions: Integers) -> SampleReader:
        """For a look at some rows, which does not count as a use of the options."""
        reader = copy.copy(self)
        reader.sample = replace(self.sample, frame=self.sample.frame[positions], selection=None)
        reader.answers = reader.sample.for_recodes(self.options.recodes)
        reader.rows = self.rows[positions]
        reader.options = copy.copy(self.options)
        reader.options.columns_read = set()
        reader.options.columns_cut = set()
        reader.options.questions_read = set()
        return reader

    def sample_category(self, name: str) -> tuple[Category, Integers]:
        """A column of the sample as a category, cut or recoded as the user asked."""
        return self.in_order(*self.plain_category(name))

    def in_order(self, category: Category, codes: Integers) -> tuple[Category, Integers]:
        """Waves go in order of time, and any other variable stays as it is."""
        stated = self.settings.wave_order
        if self._column(category.name) == self.wave and (stated or not category.edges):
            return _in_order_of_time(category, codes, stated)
        return category, codes

    def plain_category(self, name: str) -> tuple[Category, Integers]:
        """The same, but waves are not put in order of time."""
        if edges := self.edges_of(name):
            coding, codes = code_bands(name, self.numbers(name), edges, population_has_blanks=False)
        else:
            values = factorize(self.answers.column(name))
            require_few_levels(name, len(values.values), self.sample.name)
            coding, codes = code_category(
                name,
                values,
                [],
                self.recode_of(name),
                stated_order=self.level_order(name),
                known_respellings=self._respellings(name),
            )
        assert isinstance(coding.variable, Category)
        return coding.variable, codes

    def blank_levels(self, category: Category) -> Flags:
        """Which of its levels are no answer: the blank, and codes that are declared missing."""
        missing = self.answers.codebook(category.name).missing
        respelt = self._respellings(category.name) if missing else {}
        blank = {None, *(respelt.get(level, level) for level in missing)}
        return np.array([level in blank for level in category.levels], dtype=bool)

    @property
    def wave(self) -> str | None:
        """The column of a tracker's waves, as the sample spells it."""
        return self.settings.wave and self._column(self.settings.wave)

    def require_other_recodes(self, terms: Sequence[Term]) -> None:
        """Recodes of variables that are not adjusted on can only mean the sample."""
        columns = self.sample.frame.columns
        adjusted = {matching_name(name, columns) for term in terms for name in term}
        for name in self._recodes.keys() - adjusted - self.options.inherited:
            values = factorize(self.answers.column(name)).values
            require_recoded_levels(name, self._recodes[name], values, self.values_left_out(name))

    def values_left_out(self, name: str) -> Sequence[object]:
        """The distinct values of the rows that `sample_where` has left out."""
        if self.sample.selection is None:
            return []
        whole, kept = self.sample.selection
        if self._column(name) not in whole.frame.columns:
            return []
        column = whole.for_recodes(self.options.recodes).column(name)
        return factorize(column.filter(~kept)).values

    def numbers(self, name: str) -> Floats:
        self._require_no_labelled_codes(name)
        values = self.recoded(name).numbers(name)
        require_numeric_recodes(name, self.recode_of(name) or {})
        if not self.vouches_for(name):
            require_no_missing_code(name, values, self.sample.name)
        return values

    def require_no_codes(self, name: str, numbers: Floats, among: Flags) -> None:
        """The checks of `numbers`, where only some rows count."""
        if any(book.marked for book in self.codebooks(name)):
            self._require_no_labelled_codes(name, set(np.unique(numbers[among]).tolist()))
        if not self.vouches_for(name):
            require_no_missing_code(name, numbers, self.sample.name, among=among)

    def recoded(self, name: str) -> Dataset:
        """A table that holds this column, after its recodes and with any zeros that it lost."""
        table = self.answers.recoded(name, self.recode_of(name))
        respelt: dict[object, object] = dict(self._respellings(name).items())
        return table.recoded(name, respelt) if respelt and table.holds_numbers(name) else table

    def _respellings(self, name: str) -> Mapping[Level, Level]:
        return self.options.respellings.get(self._column(name), {})

    def recode_of(self, name: str) -> Mapping[object, object] | None:
        """Every way of reading a column asks for this, so here the column counts as used."""
        column = self._column(name)
        self.options.columns_read.add(column)
        return self._recodes.get(column)

    def is_inherited(self, name: str) -> bool:
        return self._column(name) in self.options.inherited

    def is_categorical(self, name: str) -> bool:
        column = self._column(name)
        return column in self.options.categorical or column in self.options.level_orders

    def level_order(self, name: str) -> str | Sequence[object]:
        return self.options.level_orders.get(self._column(name), ())

    def is_numeric(self, name: str) -> bool:
        return self._column(name) in self.options.numeric

    def is_always_cut(self, name: str) -> bool:
        return self.options.is_always_cut(self._column(name))

    def keeps_blanks(self, name: str) -> bool:
        return self._column(name) in self.options.keep_blanks

    def edges_of(self, name: str) -> tuple[float, ...] | None:
        column = self._column(name)
        self.options.columns_cut.add(column)
        edges = self._edges.get(column)
        if isinstance(edges, EvenhandError):
            raise edges
        return edges

    def vouches_for(self, name: str) -> bool:
        """`--numeric` keeps a labelled code among plain numbers."""
        if self.settings.keeps_codes(name):
            return True
        return self.is_numeric(name) and bool(self.answers.codebook(name).marked)

    def _require_no_labelled_codes(self, name: str, among: set[float] | None = None) -> None:
        """Their labels suggest that they are no numbers.

        `--numeric` vouches for all but those apart from a scale.
        """
        if self._column(name) in self.options.keep_codes:
            return
        recoded = {match_key(level_of(old)) for old in self.recode_of(name) or ()}
        is_numeric = self.is_numeric(name)
        doubtful = {
            code: label
            for book in self.codebooks(name)
            for code, label in (book.apart if is_numeric else book.marked).items()
            if match_key(code) not in recoded and (among is None or match_key(code) in among)
        }
        if not doubtful:
            return
        codes = listing(f"{code} ({label})" for code, label in doubtful.items())
        example = usage("recode", {name: {list(doubtful)[-1]: None}})
        blank = f"Blank those that are no numbers, as in {example},"
        if is_numeric:
            message = f"{name} has labelled codes that lie apart from its scale: {codes}."
            raise DataError(
                message,
                f"{blank} or count them as numbers with {usage('keep_codes', name)}.",
                variable=name,
            )
        keep = usage("keep_codes" if self.is_always_cut(name) else "numeric", name)
        raise DataError(
            f"{name} has labelled codes among its numbers: {codes}.",
            f"{blank} and add {keep} if any that are left are numbers. If the labels are bands "
            f"already, leave out {usage('cut')}.",
            variable=name,
        )

    def codebooks(self, name: str) -> tuple[Codebook, Codebook]:
        """The sample's and the population's."""
        ours = self.answers.codebook(name)
        theirs = self._population_codebooks.get(self._column(name), Codebook())
        return ours, theirs

    def _column(self, name: str) -> str:
        return self.sample.find(name)

    def _find_edges(self, column: str, tabulator: Tabulator | None) -> Edges | EvenhandError:
        """A cut that cannot be made is an error only once it is used."""
        cut = self.options.cuts[column]
        if isinstance(cut, tuple):
            return cut
        if tabulator is None:
            return UsageError(
                f"Cutting {column} in that way needs a population.",
                "Cut it at given edges.",
            )
        try:
            if isinstance(cut, int):
                # All groups share the quantiles of the whole population.
                edges = quantile_edges(tabulator, column, cut)
                self.options.cuts[column] = edges
                return edges
            if edges := tabulator.band_edges(column):
                return edges
            return DataError(f"{tabulator.name} has only one band of {column}.", variable=column)
        except EvenhandError as error:
            return type(error)(error.faults)


def _in_order_of_time(
    waves: Category, codes: Integers, stated: str | Sequence[object]
) -> tuple[Category, Integers]:
    named = [level for level in waves.levels if level is not None]
    if stated:
        order = in_stated_order(waves.name, named, stated, "wave_order")
    else:
        order = in_order_of_time(waves.name, named, is_declared=waves.has_declared_order)
    levels = (*order, *[None] * (None in waves.levels))
    places = {level: place for place, level in enumerate(levels)}
    ordered = replace(waves, levels=levels, has_declared_order=True)
    return ordered, translate(codes, [places[level] for level in waves.levels])

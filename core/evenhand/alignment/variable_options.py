"""The options that name a variable, by the sample's column, and which of them were used."""

from collections.abc import Iterable, Mapping

from evenhand.alignment.set_columns import columns_of_set
from evenhand.errors import UsageError, listing
from evenhand.spec.cuts import parse_cut
from evenhand.spec.settings import Settings
from evenhand.spec.variables import split_names
from evenhand.tables.dataset import Dataset, matching_name
from evenhand.tables.levels import Level
from evenhand.usage import usage


class VariableOptions:
    """One for a whole fit, shared by its groups. `adjusted` names the adjustment variables."""

    def __init__(self, sample: Dataset, settings: Settings, adjusted: Iterable[str] = ()) -> None:
        self._sample = sample
        self.categorical = self._columns(settings.categorical)
        self.numeric = self._columns(settings.numeric)
        # It may also name a column of the population or of another table.
        self.keep_codes = {
            column for column in sample.frame.columns if settings.keeps_codes(column)
        }
        self.keep_blanks = self._columns(settings.keep_blanks)
        self.cuts = self._by_column(
            "cut",
            [(name, parse_cut(name, cut)) for name, cut in settings.cut.items()],
        )
        self.recodes: dict[str, dict[object, object]] = {}
        for name, rules in settings.recode.items():
            self.recodes.setdefault(sample.find(name), {}).update(rules)
        self.level_orders = self._by_column("level_order", settings.level_order.items())
        self.sets = {
            name: columns_of_set(sample, name, pattern) for name, pattern in settings.multi.items()
        }
        self.delimiters = self._by_question("multi_delimiter", settings.multi_delimiter)
        for name, delimiter in self.delimiters.items():
            if not delimiter or len(self.sets.get(name, ())) != 1:
                raise UsageError(
                    f"{usage('multi_delimiter')} needs a sign, and a set of one column.",
                    f"Make {name} such a set with {usage('multi')}, or leave it out.",
                )
        self.nets = self._by_question("net", settings.net)
        self.leads = self._by_question("lead", settings.lead)
        self.means = self._by_question("mean", settings.mean)
        self.wordings = self._by_question("question", settings.question)
        self.questions_read: set[str] = set()
        self._adjusted = {matching_name(name, self.cuts) for name in adjusted}
        self.respellings: dict[str, Mapping[Level, Level]] = {}
        self.columns_read: set[str] = set()
        self.inherited: set[str] = set()  # An earlier step has checked their options.
        self.columns_cut: set[str] = set()
        if contradictory := self.categorical & {*self.numeric, *self.cuts}:
            name = min(contradictory)
            raise UsageError(
                f"{name} is to be read both as codes and as a quantity.",
                f"Give it {usage('categorical')}, or else {usage('numeric')} or {usage('cut')}.",
                variable=name,
            )
        self._require_orders_of_levels(settings.wave)

    def _require_orders_of_levels(self, wave: str | None) -> None:
        for name in self.level_orders:
            if name in self.numeric or name in self.cuts:
                raise UsageError(
                    f"{name} is to be read as a quantity, which has an order of its own.",
                    f"Leave out {usage('level_order')}.",
                    variable=name,
                )
            if wave and matching_name(wave, [name]):
                raise UsageError(f"{name} holds the waves.", f"Use {usage('wave_order')}.")
            if [name] in map(list, self.sets.values()):
                raise UsageError(
                    f"{name} holds delimited options, which are listed by name.",
                    f"Leave out {usage('level_order')}.",
                    variable=name,
                )

    def is_always_cut(self, column: str) -> bool:
        """Not so if it is adjusted on or said to be numeric: as an outcome it is still a number."""
        return column in self.cuts and column not in self._adjusted and column not in self.numeric

    def unused(self) -> str | None:
        """A sentence on the options that nothing so far has called on, if there are any."""
        given: list[tuple[str, Iterable[str], set[str]]] = [
            ("recode", self.recodes, self.columns_read),
            ("cut", self.cuts, self.columns_cut),
            ("numeric", self.numeric, self.columns_read),
            ("categorical", self.categorical, self.columns_read),
            ("level_order", self.level_orders, self.columns_read),
            ("keep_codes", self.keep_codes, self.columns_read),
            ("keep_blanks", self.keep_blanks, self.columns_read),
            ("question", self.wordings, self.columns_read | self.questions_read),
            ("multi", self.sets, self.questions_read),
            ("net", self.nets, self.questions_read),
            ("lead", self.leads, self.questions_read),
            ("mean", self.means, self.questions_read),
        ]
        unused = [
            usage(option, name)
            for option, names, used in given
            for name in sorted(set(names) - used)
        ]
        return f"Nothing here uses {listing(unused, 30)}." if unused else None

    def question(self, name: str) -> str:
        """The set of that name, or else the column."""
        return matching_name(name, self.sets) or self._sample.find(name)

    def has_rows(self, name: str) -> bool:
        """Whether it is a set, or has a net, a lead or a mean."""
        question = self.question(name)
        return any(question in own for own in (self.sets, self.nets, self.leads, self.means))

    def _by_question[T](self, option: str, given: Mapping[str, T]) -> dict[str, T]:
        found = {self.question(name): value for name, value in given.items()}
        if len(found) < len(given):
            raise UsageError(f"{usage(option)} spells a variable in two ways.", "Keep to one.")
        return found

    def _columns(self, names: str | Iterable[str]) -> set[str]:
        return set(map(self._sample.find, split_names(names)))

    def _by_column[T](self, option: str, given: Iterable[tuple[str, T]]) -> dict[str, T]:
        found: dict[str, T] = {}
        for name, value in given:
            if found.setdefault(self._sample.find(name), value) != value:
                raise UsageError(
                    f"{usage(option)} is given twice for {name}.",
                    "Keep one.",
                    variable=name,
                )
        return found

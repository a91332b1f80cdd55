"""The part of a fit that gathers the estimates and tests of a crosstab."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial
from itertools import islice
from typing import Any

from evenhand.alignment.outcomes import Outcome
from evenhand.errors import UsageError, collect
from evenhand.fits.crosstab import Crosstab
from evenhand.fits.estimating import EstimatingFit
from evenhand.fits.setup import Setup
from evenhand.fits.tabulation.filters import excluded_levels, latest_wave
from evenhand.fits.tabulation.tabulating import Found, Presentation, Question, about, tabulate
from evenhand.inference.joint_tests import FTest
from evenhand.inference.statistics import Request
from evenhand.methods.contracts import Adjustment
from evenhand.methods.unadjusted import Unadjusted
from evenhand.spec.crosstabs import TableKey, TableRequest, Tables, parse_tables
from evenhand.spec.names import terms_among
from evenhand.spec.settings import Settings
from evenhand.spec.variables import On, Term
from evenhand.tables.dataset import matching_name
from evenhand.usage import usage


class TabulatingFit(EstimatingFit):
    def __init__(self, method: Adjustment, setup: Setup, name: str) -> None:
        super().__init__(method, setup, name)
        self._requests: dict[TableKey, TableRequest] = {}

    @property
    @abstractmethod
    def provenance(self) -> dict[str, Any]: ...

    def crosstab(
        self,
        outcomes: str | Iterable[str] | None = None,
        by: On = None,
        *,
        tables: Tables = None,
        where: str | None = None,
        base: str | None = None,
        standardize: object = None,
        second_confidence: float | None = None,
        title: str | None = None,
    ) -> Crosstab:
        """Each outcome overall, and by each of the terms `by` in turn; `a:b` crosses two.

        `tables` follow the `outcomes`. Each is a mapping with an `outcome`, and perhaps its own
        `where`, `base`, `title` and `multiply_by`. `base` says in words who is counted.
        `second_confidence` adds a second level of letters, and `title` heads the workbook.

        A tracker's groups are those of its latest wave, unless their term names the wave.
        """
        settings = self._settings(where=where, standardize=standardize)
        if second_confidence is not None and not 0 < second_confidence < 1:
            raise UsageError(f"{usage('second_confidence')} must lie between 0 and 1, as 0.9 does.")
        requests = [TableRequest((*self._names(outcomes),)), *parse_tables(tables)]
        questions = [
            Question(name, request.within(settings.where, base), (settings.where, request.where))
            for request in requests
            for name in self._names(request.outcome)
        ]
        if not questions:
            raise UsageError(
                "No outcome was named.", f"Add {usage('outcomes')} or {usage('tables')}."
            )
        terms = self._crosstab_terms(by, questions)
        found: dict[Question, list[Found]] = {question: [] for question in questions}
        for condition, factor in dict.fromkeys(own.weighting for own in found):
            alike = [own for own in found if own.weighting == (condition, factor)]
            own_where = where if condition == settings.where else condition
            found |= self._tabulated(
                alike, terms, where=own_where, standardize=standardize, multiply_by=factor
            )
        for name, request, _ in questions:
            self._requests[name, request.where, request.multiply_by or settings.multiply_by] = (
                request
            )
        presentation = Presentation(
            title,
            [about(self.setup, self.name, self._adjusted_on())],
            second_confidence,
            list(terms.values()),
        )
        blocks = [block for own in found.values() for block in own]
        return tabulate(blocks, self.setup, settings, presentation)

    def _adjusted_on(self) -> Sequence[Term]:
        if isinstance(self.method, Unadjusted):
            return []
        return terms_among(self.provenance["on"], self.setup.reader.sample.frame.columns)

    def _crosstab_terms(self, by: On, questions: Sequence[Question]) -> dict[Term, str | None]:
        """The whole and then each grouping, with the wave that it is confined to, if any."""
        asked = [(), *terms_among(by, self.setup.reader.sample.frame.columns)]
        latest = latest_wave(self.setup, {own.request.where for own in questions})
        terms: dict[Term, str | None] = dict.fromkeys(map(self._by_wave, asked), latest)
        for term in asked:
            if not term or (self.wave and matching_name(self.wave, term)):
                terms[self._by_wave(term)] = None
        return terms

    def _tabulated(
        self,
        questions: Sequence[Question],
        terms: Mapping[Term, str | None],
        **keywords: Any,
    ) -> dict[Question, list[Found]]:
        """For questions with the same subpopulation and weights. A term may be of one wave."""
        request = Request("mean", compared=True)
        settings = self._settings(**keywords)
        is_testable = settings.standardize is None and not settings.rolling

        @cache
        def read(name: str, cut_by: str | None) -> list[Outcome]:
            return self._read(name, [cut_by] if cut_by else [], request, counts_answers=False)

        def rows_of(by: Term, question: Question) -> list[Outcome]:
            return read(question.name, matching_name(question.name, by))

        estimates = []
        tests = []
        for term, wave in terms.items():
            rows = collect(partial(rows_of, term), questions)
            outcomes = [outcome for own in rows for outcome in own]
            estimates.append(self._estimates_of_read(outcomes, term, request, None, keywords))
            is_tested = term and is_testable
            tests.append(
                self._tests(outcomes, term, settings, wave) if is_tested else [None] * len(outcomes)
            )
        blocks = zip(zip(*estimates, strict=True), zip(*tests, strict=True), strict=True)
        found: dict[Question, list[Found]] = {question: [] for question in questions}
        for question, own in zip(questions, rows, strict=True):
            conditions = list(filter(None, question.conditions))
            for outcome, block in zip(own, islice(blocks, len(own)), strict=True):
                excluded = excluded_levels(self.setup, question.name, outcome, conditions)
                found[question].append(Found(question, *block, excluded))
        return found

    def _tests(
        self, outcomes: Sequence[Outcome], by: Term, settings: Settings, wave: str | None
    ) -> list[FTest | None]:
        """Whether each differs between the groups, where that can be tested."""
        self.context.note(
            f"{self.name} has no weights, so the tables have no tests of association."
        )
        return [None] * len(outcomes)

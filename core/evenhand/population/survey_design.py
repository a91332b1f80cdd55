"""How a reference survey was drawn: by strata and clusters, or as its replicate weights say."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from evenhand.arrays import Floats
from evenhand.design.design import Design
from evenhand.design.reading import DesignColumns, Rules, read_design, stage_names
from evenhand.design.replicate_columns import ReplicateColumns
from evenhand.design.replicate_scales import ListedScales
from evenhand.design.replicate_values import ReplicateValues
from evenhand.design.stratified import Lonely
from evenhand.errors import Fault, Note
from evenhand.spec.sides import Population, has_replicates
from evenhand.tables.dataset import Dataset


@dataclass(frozen=True)
class SurveyDesignReader:
    description: Population
    scales: ListedScales | None
    note: Note

    def columns(self, header: Sequence[str], owner: str) -> list[str]:
        """Those that `read` needs, besides the weight."""
        if has_replicates(self.description):
            return ReplicateColumns(self.description, header, owner).names(self.scales)
        return self._described(header).names

    def read(
        self,
        rows: Dataset,
        weights: Floats,
        rules: Mapping[str, Rules | None],
        lonely: Lonely | None,
        objection: Fault | None,
    ) -> Design:
        if not has_replicates(self.description):
            design, _ = read_design(rows, self._described(rows.frame.columns), rules, lonely)
            return replace(design, objection=objection)
        for name, own in rules.items():
            rows = rows.with_recoded(name, own)
        values = ReplicateValues(self.description, rows)
        return values.design(list(rules), weights, self.scales, self.note)

    def _described(self, header: Sequence[str]) -> DesignColumns:
        return DesignColumns(self.description.strata, stage_names(self.description.cluster, header))

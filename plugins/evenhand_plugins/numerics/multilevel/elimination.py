"""A model's coefficients, arranged in the order that is cheapest to integrate out.

A part is a varying effect, or either half of a BYM2 effect. The sparse nodes are eliminated first:
the largest independent part, called the areas, and then every structured part, with a Lagrange
multiplier for each sum that must be zero. The other coefficients, called the rest, are dense.
Vectors hold the rest, and then the sparse nodes.
"""

import itertools
from typing import Any, NamedTuple

import numpy as np

from evenhand.plugin import Floats, Integers
from evenhand_plugins.numerics.multilevel.model import EffectMatrix, MultilevelModel
from evenhand_plugins.numerics.multilevel.sparse_cholesky import Pattern, thrifty_ranks
from evenhand_plugins.numerics.multilevel.structures import Structure

# Keeps the pivots positive in a component with no respondents. It changes a variance by about
# this share.
_RIDGE = 1e-6


class Parts(NamedTuple):
    """How each part's standard deviation follows from the parameters.

    Those are the log of each effect's scale, the logit of each BYM2 effect's structured share, and
    last the log of any noise.
    """

    scales: Integers
    shares: Integers  # -1 for a whole effect.
    sides: Floats  # 1 for a structured part, and -1 for an independent one.
    nodes: Floats  # How many it has.
    of_node: Integers  # -1 for the intercept and the slopes.


class _Part(NamedTuple):
    scale: int
    share: int
    structure: Structure | None
    size: int
    start: int  # Among the model's coefficients.
    codes: Integers  # Each cell's coefficient, from 0.
    values: Floats


class Elimination:
    """`effects` has the rest's columns first and the areas' last."""

    def __init__(self, model: MultilevelModel) -> None:
        from scipy import sparse

        parts = _parts(model)
        structured = [part for part in parts if part.structure]
        independent = [part for part in parts if not part.structure]
        areas = _areas(model, independent, structured)
        dense = [part for part in independent if part is not areas]
        parts = [*dense, *structured, areas]

        fixed = len(model.centres)
        self.rest = fixed + sum(part.size for part in dense)
        self.areas = areas.size
        nodes, self.pattern, self.prior_entries = _sparse_nodes(areas, structured)
        self.width = self.rest + len(self.pattern.signs)
        starts = np.cumsum([fixed, *(part.size for part in dense)])
        places = [np.arange(*ends) for ends in itertools.pairwise(starts)]
        places += [self.rest + own for own in nodes]

        slopes = model.effects.columns.shape[1] - len(model.sizes)
        columns = [own[part.codes] for part, own in zip(parts, places, strict=True)]
        self.effects = EffectMatrix(
            np.column_stack([model.effects.columns[:, :slopes], *columns]).astype(np.uint32),
            np.column_stack([model.effects.values[:, :slopes], *(part.values for part in parts)]),
        )
        self.dense_effects = slopes + len(dense)

        of_node = np.full(self.width, -1)
        for index, own in enumerate(places):
            of_node[own] = index
        self.parts = Parts(
            scales=np.array([part.scale for part in parts]),
            shares=np.array([part.share for part in parts]),
            sides=np.array([1.0 if part.structure else -1.0 for part in parts]),
            nodes=np.array([len(own) for own in places], float),
            of_node=of_node,
        )
        count = max(self.parts.scales.max(), self.parts.shares.max()) + 1
        self.are_shares = np.isin(
            np.arange(count + (model.family == "gaussian")), self.parts.shares
        )

        targets = [np.arange(fixed), *(part.start + np.arange(part.size) for part in parts)]
        sources = [
            np.arange(fixed),
            *(own[: part.size] for part, own in zip(parts, places, strict=True)),
        ]
        pairs = (np.concatenate(targets), np.concatenate(sources))
        shape = (model.width + 1, self.width)
        self._sums = sparse.csr_array((np.ones(len(pairs[0]), np.float32), pairs), shape=shape)[:-1]

    def coefficients(self, nodes: Any) -> Any:
        """The model's, from draws x nodes."""
        return (self._sums @ nodes.T).T

    @property
    def work(self) -> int:
        """About the multiplications in one factorisation."""
        lengths = np.diff(self.pattern.starts).astype(np.int64)
        dense = self.rest**2 * (self.rest + 3 * len(lengths)) // 6
        return int(dense + lengths @ (lengths + self.rest))


def dense_size(model: MultilevelModel) -> int:
    """The coefficients that are neither structured nor in the largest independent part."""
    sizes = [part.size for part in _parts(model) if not part.structure]
    return len(model.centres) + sum(sizes) - max(sizes, default=0)


def _parts(model: MultilevelModel) -> list[_Part]:
    columns, values = model.effects
    slopes = columns.shape[1] - len(model.sizes)
    start = len(model.centres)
    shares = itertools.count(len(model.sizes))
    parts = []
    for effect, (size, structure) in enumerate(zip(model.sizes, model.structures, strict=True)):
        codes = columns[:, slopes + effect].astype(np.intp) - start
        part = _Part(effect, -1, structure, size, start, codes, values[:, slopes + effect])
        if structure and structure.has_independent_part:
            part = part._replace(share=next(shares))
            parts.append(part._replace(structure=None))
        parts.append(part)
        start += size
    return parts


def _areas(model: MultilevelModel, independent: list[_Part], structured: list[_Part]) -> _Part:
    """The largest independent part, or failing that one which touches nothing."""
    if independent:
        largest = sorted(independent, key=lambda part: part.size)[-1]
        if _is_cheaper_first(largest, structured):
            return largest
    cells = len(model.respondents)
    scale = len(model.sizes) + model.shares
    return _Part(scale, -1, None, 1, model.width, np.zeros(cells, np.intp), np.zeros(cells))


def _is_cheaper_first(areas: _Part, structured: list[_Part]) -> bool:
    """Eliminating an area links all the structured coefficients that share a cell with it."""
    touched = np.zeros(areas.size)
    for part in structured:
        pairs = np.unique(areas.codes * part.size + part.codes)
        touched += np.bincount(pairs // part.size, minlength=areas.size)
    nodes = sum(part.size for part in structured)
    if_first = touched @ touched + min((touched**3).sum(), nodes**3) / 6
    return bool(if_first <= areas.size**2 * (nodes + areas.size) / 4)


def _sparse_nodes(areas: _Part, structured: list[_Part]) -> tuple[list[Integers], Pattern, Floats]:
    """Each part's nodes with the areas' last, the factor's pattern, and the prior's entries."""
    from scipy import sparse

    parts = [*structured, areas]
    priors = [_bordered(part.structure) for part in structured if part.structure]
    priors.append(sparse.eye_array(areas.size))
    starts = np.cumsum([0, *(prior.shape[0] for prior in priors)])
    prior: Any = sparse.block_diag(priors, format="coo")
    is_multiplier = prior.diagonal() == 0
    codes = np.column_stack([part.codes for part in parts]) + starts[:-1]
    touches = np.column_stack([part.values != 0 for part in parts]).astype(np.float64)
    cells = EffectMatrix(codes, touches).matrix(starts[-1])
    cells.eliminate_zeros()
    links = (cells.T @ cells + abs(prior)).tocsr()

    order = np.argsort(_turns(links, areas.size, is_multiplier), kind="stable")
    nodes = np.argsort(order)
    pattern = Pattern.of(links[order][:, order], np.where(is_multiplier[order], -1.0, 1.0))
    entries = np.zeros(len(pattern.rows))
    entries[pattern.locate(nodes[prior.row], nodes[prior.col])] = prior.data
    return np.split(nodes, starts[1:-1]), pattern, entries


def _bordered(structure: Structure) -> Any:
    """The precision, with a row and a column for each multiplier."""
    from scipy import sparse

    size = len(structure.components)
    members = np.flatnonzero(structure.components >= 0)
    components = structure.components[members]
    shape = (structure.components.max() + 1, size)
    sums = sparse.csr_array((np.ones(len(members)), (components, members)), shape=shape)
    ridge = np.zeros(size)
    ridge[members] = _RIDGE / np.bincount(components)[components]
    return sparse.block_array(
        [[structure.precision + sparse.diags_array(ridge), sums.T], [sums, None]]
    )


def _turns(links: Any, areas: int, is_multiplier: Any) -> Floats:
    """The areas go first, and a multiplier goes straight after the last node of its sum."""
    turns = np.full(len(is_multiplier), -1.0)
    if len(turns) == areas:
        return turns
    free = np.flatnonzero(~is_multiplier[:-areas])
    through_areas = links[-areas:][:, free]
    turns[free] = thrifty_ranks(links[free][:, free] + through_areas.T @ through_areas)
    for node in np.flatnonzero(is_multiplier):
        turns[node] = turns[links.indices[links.indptr[node] : links.indptr[node + 1]]].max() + 0.5
    return turns

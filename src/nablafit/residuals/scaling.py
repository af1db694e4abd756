"""How large fields and residuals are, so that a problem trains alike in any units."""

import functools
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from nablafit.arrays import Array, count, rms
from nablafit.geometry.box import Box
from nablafit.notation.symbols import Expr, Field, FieldValue, Orders, field_values
from nablafit.problem.terms import Term
from nablafit.residuals.system import Block

Slopes = Mapping[FieldValue, Array]


@dataclass(frozen=True)
class Scaling:
    """Each field's offset and scale on a box, and the sizes that its derivatives were seen to have."""

    box: Box
    offsets: Mapping[Field, float]
    scales: Mapping[Field, float]
    seen: Mapping[tuple[Field, Orders], float] = field(default_factory=dict)

    def steepness(self, value: FieldValue) -> float:
        """The size of a derivative over that of its field."""
        gentlest, box = 1.0, self.box.part(value.field.region) if self.box.parts else self.box
        for axis, order in zip(value.field.axes, value.orders, strict=True):
            gentlest *= ((2 * np.pi if axis in box.periodic else 2) / box.length(axis)) ** order
        return max(gentlest, self.seen.get((value.field, value.orders), 0.0) / (self.scales[value.field] or np.inf))

    def size(self, value: FieldValue) -> float:
        return self.scales[value.field] * self.steepness(value)

    def weigh(self, term: Term, slopes: Slopes) -> Array | float:
        """Divide each residual by how much it would change if the fields changed by their own size."""
        if term.weight is not None:
            return np.sqrt(term.weight)
        sizes = _combined(slopes, self.size)
        # Slopes that vanish at some points must not give those points all the weight.
        typical = float(np.median(sizes)) or float(np.max(sizes)) or 1.0
        return 1 / np.maximum(sizes, typical)


def _combined(slopes: Slopes, size: Callable[[FieldValue], float]) -> Array:
    total = np.zeros(1)
    for value, slope in slopes.items():
        total = np.hypot(total, np.nan_to_num(slope, posinf=0, neginf=0) * size(value))
    return total


def at_rest(blocks: Sequence[Block], offsets: Mapping[Field, float]) -> Iterable[tuple[Term, Array, Slopes]]:
    """Each term with its residual and slopes, if every field were constant at its offset."""
    for block in blocks:
        size = count(block.points)
        values = {
            value: np.full(size, 0.0 if any(value.orders) else offsets[value.field]) for value in block.form.values
        }
        found = block.form.residuals(block.points, values), block.form.slopes(block.points, values)
        yield from zip(block.terms, *found, strict=True)


def balancing(load: Array, slopes: Slopes, own: Field, scaling: Scaling) -> float:
    """The scale at which one field's part of a term would be as large as `load`; 0 if there is none."""
    lever = _combined(slopes, lambda value: scaling.steepness(value) * (value.field == own))
    needed = load / np.maximum(lever, max(np.median(lever), 0.3 * rms(lever)))
    return rms(np.nan_to_num(needed, posinf=0, neginf=0))


@functools.lru_cache(maxsize=1024)
def _driven_fields(residual: Expr) -> list[Field]:
    """The fields of an equation, less any that could be zero whatever the others do."""
    values = field_values(residual)
    fields = dict.fromkeys(value.field for value in values)
    return [own for own in fields if residual.xreplace({value: 0 for value in values if value.field == own}) != 0]


def natural_scales(terms: Iterable[tuple[Term, Slopes]], scaling: Scaling) -> dict[Field, float]:
    """For each field, the least scale at which it matters in an equation beside the other fields; else 0.

    One that leads in no equation, such as a pressure, has to balance whichever asks the most of it.
    """
    leaders: set[Field] = set()
    found: dict[Field, list[float]] = {own: [] for own in scaling.scales}
    for term, slopes in terms:
        leaders.update(leading_fields(slopes) if term.is_equation else ())
        for own in _driven_fields(term.residual) if term.is_equation else ():
            others = _combined({value: slope for value, slope in slopes.items() if value.field != own}, scaling.size)
            found[own].append(balancing(others, slopes, own, scaling))
    return {own: (min if own in leaders else max)([*filter(None, scales)] or [0.0]) for own, scales in found.items()}


def leading_fields(values: Iterable[FieldValue], held: Container[Field] = ()) -> list[Field]:
    """The fields that a term's load falls on: those with its highest derivative, and of them those not `held`."""
    ranks = {value: (sum(value.orders), value.field not in held) for value in values}
    return list(dict.fromkeys(value.field for value, rank in ranks.items() if rank == max(ranks.values())))


def first_scaling(
    blocks: Sequence[Block],
    box: Box,
    levels: Mapping[Field, float],
    radians: Mapping[str, float] | None = None,
    samples: Mapping[Field, Array] | None = None,
) -> Scaling:
    """Offsets and scales before any training: from the conditions, then by balancing terms against each other.

    `levels` has an offset for every field, which stands where no condition gives one. `radians` says how far
    the fields turn over half of each axis, if that is known. A field with `samples` of its values follows those.
    """
    fields = list(levels)
    prescribed = prescribed_means(fields, blocks) | {own: float(np.mean(at)) for own, at in (samples or {}).items()}
    seen = {own: 2 * float(np.std(at)) for own, at in (samples or {}).items() if np.ptp(at) > 0}
    offsets = {**levels, **prescribed}
    resting = list(at_rest(blocks, offsets))
    scales, unit = dict.fromkeys(fields, 0.0), Scaling(box, offsets, dict.fromkeys(fields, 1.0))
    if radians:
        spans = {axis: box.length(axis) / max(1, turn) for axis, turn in radians.items()}
        unit = replace(unit, box=Box({axis: (0, span) for axis, span in spans.items()}, box.periodic))
    for _, load, slopes in resting:
        for own in leading_fields(slopes, prescribed):
            scales[own] = max(scales[own], balancing(load, slopes, own, unit))
    scales |= seen
    for turn in range(len(fields)):
        natural = natural_scales(((term, slopes) for term, _, slopes in resting), Scaling(box, offsets, scales))
        # Later turns only reach fields that are further down a chain; around a loop the scales would run away.
        scales |= {own: max(scales[own], 0.3 * natural[own]) for own in fields if not turn or not scales[own]} | seen
    scales = pooled(scales, 1.0) | seen
    return Scaling(box, offsets, {own: max(scales[own], 1e-9 * abs(offsets[own])) or 1.0 for own in fields})


def pooled(scales: Mapping[Field, float], share: float) -> dict[Field, float]:
    """Each piece's scale, but at least a share of the largest in its field: a piece may move only because others do."""
    largest = {own.title: max(scale for other, scale in scales.items() if other.title == own.title) for own in scales}
    return {own: max(scale, share * largest[own.title]) for own, scale in scales.items()}


def prescribed_means(fields: Sequence[Field], blocks: Sequence[Block]) -> dict[Field, float]:
    """The mean value that conditions give each field. Those that give it outright count before the rest."""
    outright: dict[Field, list[float]] = {own: [] for own in fields}
    implied: dict[Field, list[float]] = {own: [] for own in fields}
    for term, residuals, slopes in at_rest(blocks, dict.fromkeys(fields, 0.0)):
        plain = [value for value in slopes if not any(value.orders)]
        if len(plain) == 1 and not term.is_equation:
            with np.errstate(all="ignore"):
                mean = float(np.mean(-residuals / slopes[plain[0]]))
            if np.isfinite(mean):
                (outright if len(slopes) == 1 else implied)[plain[0].field].append(mean)
    found = {own: float(np.mean(means)) for own in fields if (means := outright[own] or implied[own])}
    # A piece with no condition of its own starts where the rest of its field does.
    return {own: at for other, at in found.items() for own in fields if own.title == other.title} | found

"""A concept's probability under three models (Weinshall et al. 2008, sections 2.2 and 4)."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import ArrayLike

from earmark.core.hierarchy import Hierarchy
from earmark.utils.types import FloatArray, IntArray


class Verdict(IntEnum):
    """The joint decision of a general and a specific classifier, numbered as in section 4.

    Attributes:
        NOISE: Both reject: noise, or a class unrelated to any known one.
        INCONGRUENT: Only the general classifier accepts.
        INCONSISTENT: Only the specific classifier accepts. The partial order excludes this, so one
            classifier is wrong.
        KNOWN: Both accept.
    """

    NOISE = 1
    INCONGRUENT = 2
    INCONSISTENT = 3
    KNOWN = 4


def verdicts(
    general: ArrayLike, specific: ArrayLike, thresholds: tuple[float, float] = (0.5, 0.5)
) -> IntArray:
    """Combine the decisions of two classifiers at adjacent levels.

    Args:
        general: The general classifier's scores.
        specific: The specific classifier's scores.
        thresholds: The minimum accepted general score and specific score.

    Returns:
        The value of a `Verdict` for each pair of scores.
    """
    if np.isnan(general).any() or np.isnan(specific).any():
        raise ValueError("the general and specific scores must not contain NaN")
    general_accepts = np.greater_equal(general, thresholds[0])
    specific_accepts = np.greater_equal(specific, thresholds[1])
    values: IntArray = 1 + general_accepts + 2 * specific_accepts
    return values


@dataclass(frozen=True, eq=False)
class Levels:
    """One concept's probabilities. A model that the hierarchy does not define is None.

    Attributes:
        direct: Q, from the concept's direct model.
        from_specific: Qs, the sum over the nearest more specific concepts, at most 1.
        from_general: Qg, the product over the nearest more general concepts (eq. 1).
    """

    direct: FloatArray
    from_specific: FloatArray | None
    from_general: FloatArray | None

    @property
    def new_kind(self) -> FloatArray | None:
        """Q - Qs (eq. 2), which is near 1 for a novel subclass."""
        return None if self.from_specific is None else self.direct - self.from_specific

    @property
    def new_whole(self) -> FloatArray | None:
        """Qg - Q (eq. 2), which is near 1 if all parts are present but the concept is not."""
        return None if self.from_general is None else self.from_general - self.direct


def compare(hierarchy: Hierarchy, probabilities: Mapping[str, ArrayLike]) -> dict[str, Levels]:
    """Compute Q, Qs and Qg for each concept that has a direct model.

    As in the paper, Qs and Qg require two related concepts; otherwise every subclass would be
    incongruent with its siblings. Unlike in the paper, one related concept suffices for Qs if
    the concept has subclasses, and for Qg if the concept has parts.

    Args:
        hierarchy: The partial order. Concepts without a direct model are skipped transitively.
        probabilities: By concept, the outputs of its direct model, all of one shape.

    Returns:
        The `Levels` of each concept in `probabilities`.
    """
    direct = {concept: np.asarray(values, float) for concept, values in probabilities.items()}
    for concept, values in direct.items():
        if not ((values >= 0) & (values <= 1)).all():
            raise ValueError(f'the probabilities of "{concept}" must be from 0 to 1')
    if len(shapes := {values.shape for values in direct.values()}) > 1:
        raise ValueError(f"the probabilities must have one shape, not {sorted(shapes)}")
    levels = {}
    for concept, values in direct.items():
        specific = [direct[name] for name in hierarchy.find_specific_concepts(concept, direct)]
        general = [direct[name] for name in hierarchy.find_general_concepts(concept, direct)]
        has_qs = len(specific) >= (1 if hierarchy.subclasses.get(concept) else 2)
        has_qg = len(general) >= (1 if hierarchy.parts.get(concept) else 2)
        levels[concept] = Levels(
            direct=values,
            from_specific=np.sum(specific, axis=0).clip(max=1) if has_qs else None,
            from_general=np.prod(general, axis=0) if has_qg else None,
        )
    return levels

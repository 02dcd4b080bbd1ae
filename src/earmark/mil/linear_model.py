"""A fitted linear classifier, which can be applied without scikit-learn."""

from dataclasses import dataclass

from earmark.utils.types import FloatArray


@dataclass(frozen=True, eq=False)
class LinearModel:
    weights: FloatArray  # (features,), or (labels, features)
    bias: FloatArray  # (), or (labels,)

    def decision_function(self, instances: FloatArray) -> FloatArray:
        """Return the margins: shape (instances,), or (instances, labels)."""
        return instances @ self.weights.T.astype(instances.dtype) + self.bias

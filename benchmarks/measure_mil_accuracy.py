#!/usr/bin/env python3
"""Print the estimators' ten-fold accuracy on the standard MIL datasets, as one JSON line each.

measure_mil_accuracy.py DIRECTORY    each NAME.csv.gz has the columns bag label, bag ID, features
"""

import json
import sys
from pathlib import Path

import numpy as np
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from earmark.mil import BPMIL, MISVM, miSVM

ESTIMATORS = {
    "mi-SVM, linear": miSVM(0.1),
    "mi-SVM, RBF": miSVM(10, kernel="rbf"),
    "MI-SVM, linear": MISVM(0.1),
    "MI-SVM, RBF": MISVM(10, kernel="rbf"),
    "BP-MIL": BPMIL(),
}


def _read_bags(path: Path) -> tuple[list[np.ndarray], np.ndarray]:
    """Return each bag's instances, of shape (instances, features), and the bags' labels."""
    rows = np.loadtxt(path, delimiter=",")
    labels, bag_ids, features = rows[:, 0], rows[:, 1], rows[:, 2:]
    masks = [bag_ids == bag_id for bag_id in np.unique(bag_ids)]
    return [features[mask] for mask in masks], np.array([labels[mask].max() for mask in masks])


def main(directory: Path) -> None:
    folds = StratifiedKFold(10, shuffle=True, random_state=0)
    for path in sorted(directory.glob("*.csv.gz")):
        bags, labels = _read_bags(path)
        accuracies = {
            name: np.mean(cross_val_predict(estimator, bags, labels, cv=folds, n_jobs=-1) == labels)
            for name, estimator in ESTIMATORS.items()
        }
        print(json.dumps({"name": path.name.split(".")[0], **accuracies}), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

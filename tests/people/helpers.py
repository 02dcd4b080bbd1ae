import numpy as np

from earmark.people.gallery import fit_gallery
from earmark.people.group import Group

PEOPLE = ("ann", "bo", "cy", "di", "ed", "flo")


def make_group(seed, classifier="cosine"):
    """Return a group with six voices and four faces, and a function that draws features.

    That function takes person indices from 0 to 29, of which the first six are enrolled.
    """
    rng = np.random.default_rng(seed)
    centroids = rng.normal(size=(30, 40))

    def draw_features(person_indices):
        return centroids[person_indices] + rng.normal(size=(len(person_indices), 40)) / 2

    indices_by_modality = {"voice": np.repeat(range(6), 20), "face": np.repeat(range(4), 20)}
    galleries = {
        modality: fit_gallery(classifier, draw_features(indices), indices)
        for modality, indices in indices_by_modality.items()
    }
    return Group(PEOPLE, classifier, {"voice": "plp", "face": "x/y"}, galleries), draw_features

import numpy as np
from sklearn.metrics import roc_auc_score

import earmark
from earmark.datasets.synthetic import RATE_HZ, make_scene


def make_scenes(scene_count, seed):
    rng = np.random.default_rng(seed)
    return [make_scene(rng, 6, class_count=index % 3) for index in range(scene_count)]


def train_on_two_scenes(tags, **options):
    audio = [scene.samples for scene in make_scenes(2, seed=0)]
    return earmark.train(audio, tags, rate_hz=RATE_HZ, **options)


def compute_auc_and_localization_rate(model, scenes):
    """Return the mean tagging AUC, and the fraction of tags whose peak is near a true event."""
    peak_logits, is_localized = [], []
    for scene in scenes:
        scores = model.score(scene.samples, RATE_HZ)
        peak_logits.append(scores.logits.max(axis=0))
        for label in scene.tags:
            peak_s = scores.edges_s[scores.logits[:, model.labels.index(label)].argmax()]
            events = [event for event in scene.events if event.label == label]
            is_localized.append(any(e.onset_s - 0.75 < peak_s < e.offset_s + 0.25 for e in events))
    tag_matrix = [[label in scene.tags for label in model.labels] for scene in scenes]
    return roc_auc_score(tag_matrix, peak_logits), np.mean(is_localized)

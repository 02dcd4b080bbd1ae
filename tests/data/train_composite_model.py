"""Trains the stored `composite.model`. Run: python -m tests.data.train_composite_model

In that model, "bird" has the single subclass "chirp", and "song" has three parts.
"""

from pathlib import Path

import numpy as np

import earmark
from earmark.datasets.synthetic import RATE_HZ
from tests.inference.scenes import SONG, make_phrase_scene, make_sequence_scene


def main():
    rng = np.random.default_rng(8)
    # Most recordings tagged only "bird" have chirps. These must not be negatives for chirp.
    tagged_sounds = (
        [("chirp", "chirp")] * 16 + [("bird", "chirp")] * 32 + [("bird", "whistle")] * 16
    )
    tagged_sounds += [("", "thud")] * 16 + [("bark", "bark"), ("hiss", "hiss")] * 10
    scenes = [make_sequence_scene(rng, name, name, duration_s=4) for _, name in tagged_sounds]
    tags = [tag for tag, _ in tagged_sounds]
    scenes += [make_phrase_scene(rng, *SONG, duration_s=4) for _ in range(18)]
    tags += ["song"] * 18
    # Without other neighbors, the network would detect a bark at the end of every chirp.
    pairs = [("chirp", "hiss"), ("hiss", "bark"), ("bark", "chirp")] * 6
    scenes += [make_phrase_scene(rng, *pair, duration_s=4) for pair in pairs]
    tags += [";".join(pair) for pair in pairs]
    links = [("chirp", "bird"), *((part, "song", "part") for part in SONG)]
    audio = [scene.samples for scene in scenes]
    model = earmark.train(audio, tags, rate_hz=RATE_HZ, hierarchy=links, steps=400)
    model.save(Path(__file__).with_name("composite.model"))


if __name__ == "__main__":
    main()

import numpy as np
import pytest

import earmark
from earmark.datasets.synthetic import RATE_HZ
from earmark.search.embedding import choose_front_end
from tests.search.helpers import synthesize_recording


def test_embeddings_follow_their_time_grid():
    samples, (first, second, bark) = synthesize_recording(0, {"trill": [1, 5], "bark": [3]})
    samples[7 * RATE_HZ :] = 0
    embeddings = earmark.embed(samples, RATE_HZ)
    times_s = embeddings.times_s
    np.testing.assert_allclose(times_s, np.arange(800) / 100)
    norms = np.linalg.norm(embeddings.vectors, axis=1)
    np.testing.assert_allclose(norms[times_s < 6.9], 1, atol=1e-5)
    assert not norms[times_s > 7.1].any()
    assert embeddings.activity[(times_s > 1.1) & (times_s < 1.4)].mean() > 0.5
    assert embeddings.activity[(times_s > 3.7) & (times_s < 4.7)].mean() < 0.2
    first, second, bark = (embeddings.pool(e.onset_s, e.offset_s) for e in (first, second, bark))
    assert first @ second > first @ bark + 0.1
    with pytest.raises(earmark.EarmarkError, match="start_s=9"):
        embeddings.pool(9, 10)


@pytest.mark.parametrize(
    ("rate_hz", "high_hz", "frames_per_s"),
    [(2000, 1000, 50), (48_000, 24_000, 100), (256_000, 128_000, 400), (500_000, 160_000, 400)],
)
def test_default_front_end_follows_sample_rate(rate_hz, high_hz, frames_per_s):
    front_end = choose_front_end(rate_hz)
    assert (front_end.high_hz, front_end.frames_per_s) == (high_hz, frames_per_s)


@pytest.mark.parametrize("options", [{"band_hz": (8, 2)}, {"band_hz": (2, 8)}, {"frames_per_s": 1}])
def test_invalid_front_end_options_are_rejected(options):
    with pytest.raises(earmark.EarmarkError, match="must be"):
        choose_front_end(48_000, **options)

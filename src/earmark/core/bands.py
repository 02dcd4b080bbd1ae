"""The frequency band of a label's sounds."""

from collections.abc import Iterable
from statistics import median_low
from typing import NamedTuple


class FrequencyBand(NamedTuple):
    low_hz: int
    center_hz: int
    high_hz: int

    def is_below_nyquist(self, rate_hz: int) -> bool:
        """Return whether audio sampled at `rate_hz` can contain the band's center frequency."""
        return self.center_hz <= rate_hz / 2


def merge_bands(bands: Iterable[FrequencyBand]) -> FrequencyBand:
    """Return the band that spans all `bands`, centered on their median center."""
    lows_hz, centers_hz, highs_hz = zip(*bands, strict=True)
    return FrequencyBand(min(lows_hz), median_low(centers_hz), max(highs_hz))


def find_labels_above_nyquist(
    labels: Iterable[str], bands: Iterable[FrequencyBand], rate_hz: int
) -> list[str]:
    """Return the labels that cannot be detected in audio sampled at `rate_hz`."""
    pairs = zip(labels, bands, strict=True)
    return [label for label, band in pairs if not band.is_below_nyquist(rate_hz)]

"""The effort and the detections for each site, day and label."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from earmark.core.events import Event
from earmark.datasets.sites import SiteResolver, create_site_resolver
from earmark.reporting.duplicates import find_duplicates, get_content_id
from earmark.reporting.merging import DistinctAudio, Duplicate, iter_distinct_audio
from earmark.reporting.site_aliases import create_alias_resolver, resolve_sites
from earmark.reporting.time_zones import HourBin, RecordingClock, parse_time_zones
from earmark.storage.records import RecordingResult
from earmark.storage.results import ResultsDatabase
from earmark.storage.reviewed_events import count_new_labels
from earmark.storage.run import SummaryOptions
from earmark.utils.arrays import divide_or_nan
from earmark.utils.errors import EarmarkError, format_option
from earmark.utils.text import format_truncated_list
from earmark.utils.types import FloatArray

logger = logging.getLogger("earmark")

_MAX_GAP_DAYS = 60  # a longer gap at all sites separates two seasons, and gets no rows


class SummaryRow(NamedTuple):
    """One row of the summary table.

    Attributes:
        site: The site's name.
        date: The local day; None for recordings without a clock time.
        label: The class.
        minutes_analysed: The duration of the distinct audio that has a signal and `label`'s band.
        events: The number of events; None if no audio was analysed.
        minutes_with_detection: The number of clock minutes that overlap an event; None if no audio
            was analysed.
        nearest: For unknown events, the most likely known label, with one row for each label.
        confirmed: The number of `events` that a reviewer heard; None if no audio was analysed.
    """

    site: str
    date: date | None
    label: str
    minutes_analysed: float
    events: int | None
    minutes_with_detection: int | None
    nearest: str = ""
    confirmed: int | None = None


@dataclass
class _DailyDetections:
    event_count: int = 0
    confirmed_count: int = 0
    # Minutes since 1970, or (recording ID, minute in the recording) without a clock time.
    minutes: set[int | tuple[int | None, int]] = field(default_factory=set)


class SiteActivity:
    """Accumulates one site's analysed durations and detections.

    Attributes:
        durations_s: The effort by hour, with 0 for an hour whose audio has no signal.
        event_counts: The number of events by label and hour of onset.
        daily_detections: The detections by label and day, and then by nearest known label.
    """

    def __init__(self) -> None:
        self.durations_s: defaultdict[HourBin, float] = defaultdict(float)
        self.event_counts: Counter[tuple[str, HourBin]] = Counter()
        self.daily_detections: dict[tuple[str, date | None], dict[str, _DailyDetections]] = {}
        self._undetectable_s: defaultdict[tuple[str, HourBin], float] = defaultdict(float)

    def get_analyzed_s(self, label: str, hour_bin: HourBin) -> float:
        """Return the effort in `hour_bin`, without the audio that lacks the band of `label`."""
        return self.durations_s.get(hour_bin, 0) - self._undetectable_s.get((label, hour_bin), 0)

    def add_audio(self, audio: DistinctAudio, clock: RecordingClock) -> None:
        for hour_bin, _ in clock.iter_hour_durations(*audio.span_s):
            self.durations_s.setdefault(hour_bin, 0)
        for start_s, end_s, undetectable_labels in audio.effort:
            for hour_bin, duration_s in clock.iter_hour_durations(start_s, end_s):
                self.durations_s[hour_bin] += duration_s
                for label in undetectable_labels:
                    self._undetectable_s[label, hour_bin] += duration_s
        confirmed_events = set(audio.confirmed_events)
        get_minute_bin = cache(lambda minute: clock.get_hour_bin(minute * 60))
        for event in audio.events:
            onset_s, offset_s = clock.start_s + event.onset_s, clock.start_s + event.offset_s
            first_minute = math.floor(onset_s / 60)
            hour_bin = get_minute_bin(first_minute)
            self.event_counts[event.label, hour_bin] += 1
            detections = self._get_detections(event, hour_bin.day)
            detections.event_count += 1
            detections.confirmed_count += bool(confirmed_events) and event in confirmed_events
            for minute in range(first_minute, math.ceil(round(offset_s, 4) / 60)):
                detections = self._get_detections(event, get_minute_bin(minute).day)
                detections.minutes.add(minute if clock.zone else (audio.recording.id, minute))

    def _get_detections(self, event: Event, day: date | None) -> _DailyDetections:
        detections_by_nearest = self.daily_detections.setdefault((event.label, day), {})
        nearest = event.nearest or ""
        if nearest not in detections_by_nearest:
            detections_by_nearest[nearest] = _DailyDetections()
        return detections_by_nearest[nearest]


@dataclass(frozen=True)
class SummaryTable:
    """The detections of a results directory by site, day and label.

    Attributes:
        labels: The labels that are reported.
        sites: The activity at each site, by its name.
        zone_name: The name of the time zone in which days are counted.
        review_only_labels: Labels that a reviewer added. The model does not detect these labels,
            so they have rows only for the days with events.
        duplicates: The recordings that are not counted in full, sorted by name.
        notes: Messages about assumptions that the counts rely on.
        label_warnings: The training report's warnings, for the labels that have one.
    """

    labels: list[str]
    sites: dict[str, SiteActivity]
    zone_name: str
    review_only_labels: frozenset[str]
    duplicates: list[Duplicate]
    notes: list[str]
    label_warnings: Mapping[str, str]

    @property
    def days(self) -> list[date]:
        """The days with audio at any site, and the days in gaps of up to 60 days between them."""
        recorded_days = sorted(
            {day for site in self.sites.values() for day, _ in site.durations_s if day}
        )
        gap_days = [
            day + timedelta(days=offset)
            for day, next_day in pairwise(recorded_days)
            if (next_day - day).days <= _MAX_GAP_DAYS
            for offset in range(1, (next_day - day).days)
        ]
        return sorted(recorded_days + gap_days)

    @property
    def lines(self) -> Iterator[SummaryRow]:
        """The table's rows by site, day and label: named tuples that `pandas.DataFrame` accepts."""
        days = self.days
        for site_name, site in sorted(self.sites.items()):
            hour_bins_by_day: dict[date | None, list[HourBin]] = {day: [] for day in days}
            for hour_bin in site.durations_s:
                hour_bins_by_day.setdefault(hour_bin.day, []).append(hour_bin)
            for day, hour_bins in hour_bins_by_day.items():
                yield from self._iter_daily_rows(site_name, day, hour_bins)

    def _iter_daily_rows(
        self, site_name: str, day: date | None, hour_bins: Collection[HourBin]
    ) -> Iterator[SummaryRow]:
        site = self.sites[site_name]
        for label in self.labels:
            detections_by_nearest = site.daily_detections.get((label, day))
            if detections_by_nearest is None and label in self.review_only_labels:
                continue
            analyzed_s = sum(site.get_analyzed_s(label, hour_bin) for hour_bin in hour_bins)
            if detections_by_nearest is None:
                count = 0 if analyzed_s else None
                yield SummaryRow(site_name, day, label, analyzed_s / 60, count, count, "", count)
                continue
            for nearest, detections in sorted(detections_by_nearest.items()):
                yield SummaryRow(
                    site_name,
                    day,
                    label,
                    analyzed_s / 60,
                    detections.event_count,
                    len(detections.minutes),
                    nearest,
                    detections.confirmed_count,
                )

    def find_most_frequent_labels(self, max_count: int) -> list[str]:
        """Return the labels with the most events that have a clock time."""
        event_counts: Counter[str] = Counter()
        for site in self.sites.values():
            for (label, hour_bin), event_count in site.event_counts.items():
                event_counts[label] += event_count if hour_bin.day and label in self.labels else 0
        return [label for label, count in event_counts.most_common(max_count) if count]

    def compute_event_rates(self, label: str) -> tuple[FloatArray, FloatArray]:
        """Return the events per analysed hour, with shapes (24, days) and (sorted sites, days).

        The rate is NaN where no audio was analysed.
        """
        columns = {day: column for column, day in enumerate(self.days)}
        # The first axis has the event count and the analysed duration in hours.
        totals_by_hour = np.zeros((2, 24, len(columns)))
        totals_by_site = np.zeros((2, len(self.sites), len(columns)))
        for row, (_, site) in enumerate(sorted(self.sites.items())):
            for hour_bin in site.durations_s:
                if hour_bin.day:
                    analyzed_hours = site.get_analyzed_s(label, hour_bin) / 3600
                    totals = site.event_counts[label, hour_bin], analyzed_hours
                    totals_by_hour[:, hour_bin.hour, columns[hour_bin.day]] += totals
                    totals_by_site[:, row, columns[hour_bin.day]] += totals
        return divide_or_nan(*totals_by_hour), divide_or_nan(*totals_by_site)


def compute_summary(
    results: ResultsDatabase, options: SummaryOptions, *, allow_unlisted: bool = False
) -> SummaryTable:
    """Count the events of `results`, with thresholds and answers applied.

    With `allow_unlisted`, a recording that the mapping `options.sites` lacks has its default site.
    """
    zones = parse_time_zones(options.timezone, options.recorder_zone)
    get_site, get_deployment = _create_resolvers(results, options, allow_unlisted)
    sites: defaultdict[str, SiteActivity] = defaultdict(SiteActivity)
    duplicates: list[Duplicate] = []
    first_sites: dict[object, str] = {}  # by a file's content and clock time
    cross_site_names = []
    undated_count = naive_count = 0
    for audio in iter_distinct_audio(results, find_duplicates(results, get_site, get_deployment)):
        recording, site = audio.recording, get_site(audio.recording)
        sites[site].add_audio(audio, zones.get_clock(recording.start))
        duplicates += audio.duplicates
        first_site = first_sites.setdefault((get_content_id(recording), recording.start), site)
        if first_site != site and audio.effort:
            cross_site_names.append(recording.name)
        if not recording.start:
            undated_count += 1
        elif not recording.start.tzinfo:
            naive_count += 1
    duplicates.sort()
    notes = []
    if duplicates:
        names = format_truncated_list([duplicate.filename for duplicate in duplicates])
        notes.append(
            f"recordings that duplicate other audio of their site ({len(duplicates)}) "
            f"are counted once: {names}"
        )
    if cross_site_names:
        notes.append(
            f"duplicates of another site's files ({len(cross_site_names)}) are counted at both "
            f"sites: {format_truncated_list(cross_site_names)}. "
            f"To merge sites, give {format_option('sites')} a table."
        )
    if undated_count:
        notes.append(
            f"recordings without a clock time ({undated_count}) are in the rows without a date"
        )
    if naive_count and zones.report_zone and not zones.recorder_zone:
        notes.append(
            f"clock times without a time zone ({naive_count}) are assumed to be in {zones.name}. "
            f"Set another with {format_option('recorder_zone')}."
        )
    review_only_labels = count_new_labels(results)
    labels = [*results.run.labels, *review_only_labels]
    if options.labels is not None:  # an undo may have removed a reviewer's label
        labels = [label for label in options.labels if label in labels]
    return SummaryTable(
        labels,
        dict(sites),
        zones.name,
        frozenset(review_only_labels),
        duplicates,
        notes,
        results.run.label_warnings,
    )


def _create_resolvers(
    results: ResultsDatabase, options: SummaryOptions, allow_unlisted: bool
) -> tuple[SiteResolver, SiteResolver]:
    """Return functions from a recording to its site, and to its recorder within that site."""
    get_site = resolve_sites(results, options.sites)
    if options.sites in (None, "prefix", "recorder"):
        return get_site, lambda recording: ""
    get_default_site = create_site_resolver(None, results.iter_analyzed_recordings)
    has_warned = False

    def get_site_or_default(recording: RecordingResult) -> str:
        nonlocal has_warned
        try:
            return get_site(recording)
        except EarmarkError as error:
            if not has_warned:
                logger.warning(
                    "%s, so the summary uses its default site. Run `earmark summary` with a "
                    "complete table.",
                    error,
                )
            has_warned = True
            return get_default_site(recording)

    get_final_site = get_site_or_default if allow_unlisted else get_site
    return get_final_site, create_alias_resolver(results, get_default_site, get_final_site)

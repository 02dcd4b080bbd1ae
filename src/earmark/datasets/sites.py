"""Assigns each recording to a site, from its path, its recorder or a table."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from itertools import takewhile
from pathlib import Path

from earmark.audio.filename_times import get_filename_prefix
from earmark.audio.recorder_metadata import ECHO_METER_MODEL
from earmark.datasets.filename_index import PathKey, make_path_key
from earmark.io.tables import FILE_COLUMNS, find_header, open_table_sources
from earmark.storage.records import RecordingResult
from earmark.utils.errors import EarmarkError, format_option
from earmark.utils.text import casefold_label
from earmark.utils.types import PathLike

SitesInput = PathLike | Mapping[str, str]
SiteResolver = Callable[[RecordingResult], str]

SITE_METHODS = ("folder", "prefix", "recorder", "none")
DEFAULT_SITE, UNKNOWN_SITE = "all", "unknown"
# Directories for another format, channel or segmentation of a site's audio. Those that must be in
# lower case could otherwise be a site's name or code.
COPY_DIRECTORY_PATTERN = re.compile(
    r"(?i:(wav|flac|mp3|ogg|opus|m4a|aiff?|w4v|wac)(s|[ _-]?files)?|channel[ _-]?\d|originals?|raw"
    r"|converted|resampled|pieces|segments|chunks|copy|backup)|split|left|right|ch\d"
)
MONTH_PATTERN = (
    r"(?i:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
# Directories that recorders create, and dates. A year alone or six digits could be a site's code.
RECORDER_DIRECTORY_PATTERN = re.compile(
    rf"""Data2?|(19|20)\d\d[-_. ]?[01]\d[-_. ]?[0-3]\d([-_T ][\d_-]{{4,8}})?
    |[0-3]?\d[-_. ][0-3]?\d[-_. ](19|20)\d\d|([0-3]?\d[-_. ]*)?{MONTH_PATTERN}[-_. ]*(19|20)\d\d
    |{MONTH_PATTERN}[-_. ]*[0-3]?\d[-_., ]+(19|20)\d\d
    |(19|20)\d\d[-_. ]*{MONTH_PATTERN}([-_. ]*[0-3]?\d)?""",
    re.VERBOSE,
)
# A year and a month, such as 2024/05/01 or 2024-05. The month could also be a plot's number.
MONTH_DIRECTORY_PATTERN = re.compile(
    rf"(?<![^/])(?:19|20)\d\d[-_./](?:(?P<month>0[1-9]|1[0-2])|{MONTH_PATTERN})(/[0-3]\d)?(?![^/])"
)
# An Echo Meter's prefixes: no species, or three letters each of the genus and the species.
UNIDENTIFIED_PREFIXES, SPECIES_CODE_PATTERN = {"NoID", "NOISE"}, re.compile("[A-Z]{6}")
SITE_COLUMNS = ("site", "sitename", "siteid", "station", "plot", "location")  # by priority
SITE_KEY_COLUMNS = FILE_COLUMNS | {"folder", "directory", "prefix", "recorder", "device", "serial"}


def load_sites(sites: SitesInput | None) -> str | dict[str, str] | None:
    """Return `sites`, with a table's path replaced by the mapping that the table contains."""
    if isinstance(sites, Mapping):
        return {str(name): str(site) for name, site in sites.items()}
    if sites is None or (isinstance(sites, str) and sites in SITE_METHODS):
        return sites
    if not Path(sites).exists():
        raise EarmarkError(
            f'no table "{sites}". {format_option("sites")} must be a table or one of: '
            + ", ".join(SITE_METHODS)
        )
    return _read_site_table(Path(sites))


def create_site_resolver(
    sites: SitesInput | None, iter_results: Callable[[], Iterable[RecordingResult]]
) -> SiteResolver:
    """Return a function from a recording to its site.

    `sites` is one of `SITE_METHODS`, a table's path, or a mapping from file, directory, prefix or
    recorder to site. By default, sites come from the directories and prefixes of all recordings,
    over which `iter_results` iterates anew on each call.
    """
    match load_sites(sites):
        case None:
            return _create_default_resolver(iter_results)
        case dict(mapping):
            return _create_lookup_resolver(mapping)
        case "folder":
            get_directory = _create_directory_resolver(iter_results())
            return lambda result: get_directory(result) or UNKNOWN_SITE
        case "prefix":
            return lambda result: _get_prefix(result) or UNKNOWN_SITE
        case "recorder":
            return lambda result: result.recorder or UNKNOWN_SITE
        case _:
            return lambda result: DEFAULT_SITE


def _get_prefix(result: RecordingResult) -> str:
    return get_filename_prefix(result.name.rpartition("/")[2])


def _get_site_prefix(result: RecordingResult) -> str:
    return "" if result.recorder.startswith(ECHO_METER_MODEL) else _get_prefix(result)


def _is_site_directory(name: str) -> bool:
    return not (
        RECORDER_DIRECTORY_PATTERN.fullmatch(name) or COPY_DIRECTORY_PATTERN.fullmatch(name)
    )


def _has_month_numbers(start_months: Iterable[tuple[str, int]]) -> bool:
    """Return whether most (directory, start month) pairs with a number after a year agree."""
    votes: Counter[bool] = Counter()
    for directory, month in start_months:
        for match in MONTH_DIRECTORY_PATTERN.finditer(Path(directory).as_posix()):
            if match["month"]:
                votes[int(match["month"]) == month] += 1
    return votes[True] > votes[False]


def _create_directory_resolver(results: Iterable[RecordingResult]) -> SiteResolver:
    """Use a recording's directory, relative to the common ancestor of the input directories."""
    input_directories, start_months = set(), set()
    for result in results:
        input_directories.add(result.path[: -len(result.name)])
        if result.start:
            start_months.add((os.path.dirname(result.path), result.start.month))
    has_month_numbers = _has_month_numbers(start_months)
    levels = zip(*(Path(directory).parts for directory in input_directories), strict=False)
    common_depth = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))

    def remove_date(match: re.Match[str]) -> str:
        return match[0] if match["month"] and not has_month_numbers else "/" * match[0].count("/")

    @cache
    def format_directory(directory: str) -> str:
        path = "/".join(Path(directory).parts[1:])
        path = MONTH_DIRECTORY_PATTERN.sub(remove_date, path)
        parts = path.split("/")[max(common_depth - 1, 0) :]
        return "/".join(part for part in parts if part and _is_site_directory(part))

    return lambda result: format_directory(os.path.dirname(result.path))


def _create_default_resolver(iter_results: Callable[[], Iterable[RecordingResult]]) -> SiteResolver:
    """Use the directory as the site.

    The file name prefix is added if there is no directory, or the directory has several prefixes.
    An Echo Meter's prefix is the species that it identified, and is ignored.
    """
    get_directory = _create_directory_resolver(iter_results())
    prefixes_by_directory: dict[str, set[str]] = {}
    for result in iter_results():
        if prefix := _get_site_prefix(result):
            prefixes_by_directory.setdefault(get_directory(result), set()).add(prefix)
    for prefixes in prefixes_by_directory.values():
        if prefixes & UNIDENTIFIED_PREFIXES:  # an Echo Meter's files without their metadata
            prefixes -= UNIDENTIFIED_PREFIXES | {
                name for name in prefixes if SPECIES_CODE_PATTERN.fullmatch(name)
            }

    def get_site(result: RecordingResult) -> str:
        directory = get_directory(result)
        prefix, prefixes = _get_site_prefix(result), prefixes_by_directory.get(directory, set())
        if prefix not in prefixes or (directory and len(prefixes) == 1):
            return directory or DEFAULT_SITE
        return f"{directory}/{prefix}" if directory else prefix

    return get_site


def _create_lookup_resolver(sites: Mapping[str, str]) -> SiteResolver:
    """Use the most specific key of `sites` that matches a recording."""
    sites_by_key = {make_path_key(name.rstrip("/\\")): site for name, site in sites.items()}

    def get_site(result: RecordingResult) -> str:
        for key in _iter_lookup_keys(result):
            if key in sites_by_key:
                return sites_by_key[key]
        raise EarmarkError(f'the table of sites has no row for "{result.name}" or its directory')

    return get_site


def _iter_lookup_keys(result: RecordingResult) -> Iterator[PathKey]:
    """Yield keys for the file, its prefix, its recorder and its directories, in that order."""
    path_key = make_path_key(result.path)

    def iter_subpaths(start: int) -> Iterator[PathKey]:
        return (path_key[start:stop] for stop in range(len(path_key), start, -1))

    yield from iter_subpaths(0)
    if prefix := _get_prefix(result):
        yield make_path_key(prefix)
    if recorder_words := result.recorder.split():
        yield make_path_key(recorder_words[-1])  # the serial number without the model
    yield make_path_key(result.recorder)
    for start in range(1, len(path_key)):
        yield from iter_subpaths(start)


def _read_site_table(path: Path) -> dict[str, str]:
    """Return the site of each file, directory, prefix or recorder, in the site's first spelling."""
    sources = open_table_sources(path)
    tables = (
        find_header(sources, {name}, companion_names=SITE_KEY_COLUMNS) for name in SITE_COLUMNS
    )
    table = next(filter(None, tables), None)
    name_columns = table.find_columns(SITE_KEY_COLUMNS) if table else []
    if not table or not name_columns:
        raise EarmarkError(f"{path.name} needs the columns site and filename, folder or recorder")
    name_column = name_columns[0]
    table.check_cells([name_column, table.key_column])
    sites: dict[str, str] = {}
    spellings: dict[str, str] = {}
    for row in table.rows:
        location = table.format_location(row)
        name, site = row.cells[name_column], row.cells[table.key_column]
        if not (name and site):
            raise EarmarkError(f"{location}: needs both a {table.header[name_column]} and a site")
        site = spellings.setdefault(casefold_label(site), site)
        if sites.setdefault(name, site) != site:
            raise EarmarkError(f'{location}: "{name}" already has the site "{sites[name]}"')
    return sites

"""The registry of export formats."""

from collections.abc import Iterable, Mapping

from earmark.exporters.audio_editors import iter_audacity_files, iter_raven_files
from earmark.exporters.base import Exporter
from earmark.exporters.parquet import iter_parquet_files
from earmark.exporters.tables import iter_csv_files, iter_tsv_files
from earmark.utils.errors import check_choices
from earmark.utils.imports import require_extra

# The keys are the public format names, and are stored in the run's settings.
EXPORT_FORMATS: Mapping[str, Exporter] = {
    "tsv": iter_tsv_files,
    "csv": iter_csv_files,
    "parquet": iter_parquet_files,
    "raven": iter_raven_files,
    "audacity": iter_audacity_files,
}


def resolve_formats(*requested: str | Iterable[str]) -> tuple[str, ...]:
    """Validate format names, and return them with "tsv" in the order of `EXPORT_FORMATS`.

    Each argument is a string of comma-separated names, or an iterable of such strings.
    """
    names = {"tsv"}
    for argument in requested:
        for text in [argument] if isinstance(argument, str) else argument:
            names.update(name.strip().lower() for name in text.split(","))
    check_choices(sorted(names), EXPORT_FORMATS, "format")
    if "parquet" in names:
        with require_extra("parquet", "Parquet"):
            import pyarrow  # noqa: F401
    return tuple(name for name in EXPORT_FORMATS if name in names)

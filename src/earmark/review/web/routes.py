"""The page's private HTTP API. Requests identify recordings by handle, never by path."""

import io
import json
import mimetypes
import zipfile
from pathlib import Path
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles

from earmark.core.events import Event
from earmark.exporters.checked import iter_checked_files
from earmark.io.filenames import escape_surrogates
from earmark.review import overview, rendering
from earmark.review.clusters import list_clusters
from earmark.review.items import list_timeline_items, resolve_handle
from earmark.review.queues import QueueFilter
from earmark.review.recall_audit import sample_minute
from earmark.review.relocation import MissingAudioError
from earmark.review.service import ReviewService, ThresholdChange
from earmark.review.web import schemas, serializers
from earmark.review.web.schemas import ClusterId, Probability, Seconds
from earmark.storage.review_queries import search_recording_ids
from earmark.storage.reviewed_events import count_new_labels
from earmark.utils.errors import EarmarkError

_STATIC_DIRECTORY = Path(__file__).with_name("static")


class _AsciiJsonResponse(JSONResponse):
    """JSON with ASCII escapes, because a file name may contain surrogates that UTF-8 rejects."""

    def render(self, content: object) -> bytes:
        return json.dumps(content).encode()


async def _get_service(request: Request) -> ReviewService:
    service: ReviewService = request.app.state.service
    return service


_Service = Annotated[ReviewService, Depends(_get_service)]
_router = APIRouter(prefix="/api")


def create_app(service: ReviewService) -> FastAPI:
    """Return the application that serves the static page and the API of `service`."""
    app = FastAPI(openapi_url=None)
    app.state.service = service
    for error_type in EarmarkError, OSError, UnicodeError:
        app.add_exception_handler(error_type, _handle_user_error)
    app.exception_handler(RequestValidationError)(_handle_validation_error)
    app.include_router(_router)
    mimetypes.add_type("text/javascript", ".js")  # the Windows registry may map it to another type
    app.mount("/", StaticFiles(directory=_STATIC_DIRECTORY, html=True))
    return app


def _handle_user_error(request: Request, error: Exception) -> Response:
    audio_missing = isinstance(error, MissingAudioError)
    return _AsciiJsonResponse(schemas.ErrorJson(error=str(error), audio_missing=audio_missing), 409)


def _handle_validation_error(request: Request, error: RequestValidationError) -> Response:
    first_error = error.errors()[0]
    message = f"{first_error['loc'][-1]}: {first_error['msg']}"
    return _AsciiJsonResponse(schemas.ErrorJson(error=message, audio_missing=False), 422)


@_router.get("/overview")
def _get_overview(service: _Service) -> Response:
    needs_manual_export = service.exports_stale and not service.can_export_automatically()
    with service.open_results() as results:
        content = serializers.serialize_overview(results, needs_manual_export=needs_manual_export)
    return _AsciiJsonResponse(content)


@_router.get("/run")
def _get_run(service: _Service) -> Response:
    with service.open_results() as results:
        has_index = service.ranker.locate_index(results) is not None
        return _AsciiJsonResponse(serializers.serialize_run(results, has_index=has_index))


@_router.get("/labels")
def _list_labels(service: _Service) -> Response:
    with service.open_results() as results:
        return _AsciiJsonResponse([*results.run.labels, *count_new_labels(results)])


@_router.get("/activity")
def _get_activity(service: _Service, label: str = "") -> Response:
    with service.open_results() as results:
        days = overview.compute_daily_activity(results, label, service.zones)
    return _AsciiJsonResponse(serializers.serialize_activity(days, service.zones.name))


@_router.get("/clusters")
def _list_clusters(
    service: _Service,
    first_cluster_id: ClusterId = 1,
    max_count: Annotated[int, Query(ge=1)] = 6,
) -> Response:
    with service.open_results() as results:
        page = list_clusters(results, first_cluster_id, max_count)
    clusters = [serializers.serialize_cluster(cluster, results.run) for cluster in page.clusters]
    content = schemas.ClusterPageJson(total_count=page.total_count, clusters=clusters)
    return _AsciiJsonResponse(content)


@_router.post("/clusters/name")
def _name_cluster(service: _Service, body: schemas.NameClusterRequest) -> Response:
    saved = service.name_cluster(
        body.example_key, body.event_count, body.name, step_id=body.step_id
    )
    return _AsciiJsonResponse(saved.answer_count)


@_router.get("/steps/finished")
def _is_step_finished(service: _Service, step_id: str) -> Response:
    return _AsciiJsonResponse(service.is_step_finished(step_id))


@_router.post("/queue")
def _get_queue(service: _Service, body: schemas.QueueRequest) -> Response:
    queue_filter = QueueFilter(
        body.label,
        body.filename,
        body.min_confidence,
        body.max_confidence,
        body.cluster,
        body.example_keys,
    )
    items = service.get_queue(body.queue, queue_filter, body.max_count, body.excluded_keys)
    return _AsciiJsonResponse([serializers.serialize_card(item, service.run) for item in items])


@_router.post("/items")
def _read_items(service: _Service, body: schemas.ItemsRequest) -> Response:
    items = service.read_items(body.keys)
    return _AsciiJsonResponse([serializers.serialize_item(item) for item in items])


@_router.post("/cards")
def _read_cards(service: _Service, body: schemas.ItemsRequest) -> Response:
    items = service.read_items(body.keys)
    return _AsciiJsonResponse([serializers.serialize_card(item, service.run) for item in items])


@_router.post("/answers")
def _submit_answer(service: _Service, body: schemas.AnswerRequest) -> Response:
    confirmed_event = None
    if correction := body.confirmed_event:
        confirmed_event = Event(correction.onset_s, correction.offset_s, correction.label, 1.0)
    saved = service.submit_answer(
        body.key, body.verdict, confirmed_event, body.queue, step_id=body.step_id
    )
    return _AsciiJsonResponse(serializers.serialize_item(saved.item))


@_router.post("/undo")
def _undo_step(service: _Service, body: schemas.UndoRequest) -> Response:
    changes = {label: ThresholdChange(*pair) for label, pair in body.threshold_changes.items()}
    return _AsciiJsonResponse(service.undo_step(body.step_id, changes))


@_router.post("/minutes/next")
def _get_next_minute(service: _Service, body: schemas.NextMinuteRequest) -> Response:
    with service.open_results() as results:
        minute = sample_minute(results, body.skipped_keys)
    return _AsciiJsonResponse(serializers.serialize_minute(minute) if minute else None)


@_router.post("/minutes/complete")
def _complete_minute(service: _Service, body: schemas.CompleteMinuteRequest) -> None:
    service.complete_minute(body.handle, body.start_s, step_id=body.step_id)


@_router.get("/recordings")
def _list_recordings(
    service: _Service,
    filename: str = "",
    offset: Annotated[int, Query(ge=0)] = 0,
    max_count: Annotated[int, Query(ge=1, le=500)] = 100,
) -> Response:
    with service.open_results() as results:
        recording_ids = search_recording_ids(results, filename)
        recordings = map(results.get_recording, recording_ids[offset : offset + max_count])
        links = [serializers.serialize_recording_link(recording) for recording in recordings]
    content = schemas.RecordingListJson(recordings=links, total_count=len(recording_ids))
    return _AsciiJsonResponse(content)


@_router.get("/recording")
def _get_recording(service: _Service, handle: str) -> Response:
    with service.open_results() as results:
        recording = resolve_handle(results, handle)
        return _AsciiJsonResponse(serializers.serialize_recording(results, recording))


@_router.get("/events")
def _list_events(
    service: _Service,
    handle: str,
    start_s: Seconds,
    end_s: Seconds,
    min_confidence: Probability | None = None,
) -> Response:
    with service.open_results() as results:
        recording = resolve_handle(results, handle)
        items = list_timeline_items(results, recording, (start_s, end_s), min_confidence)
    return _AsciiJsonResponse(serializers.serialize_timeline(items, results.run))


@_router.post("/events")
def _add_event(service: _Service, body: schemas.AddEventRequest) -> Response:
    saved = service.add_event(body.key, body.queue, step_id=body.step_id)
    return _AsciiJsonResponse(serializers.serialize_item(saved.item))


@_router.get("/spectrogram")
def _get_spectrogram(
    service: _Service,
    handle: str,
    start_s: Seconds,
    end_s: Seconds,
    label: str = "",
    width_px: Annotated[int, Query(ge=1, le=8000)] = 400,
) -> Response:
    """Render the band of `label`, or the bands of all labels if the run has no such label."""
    with service.open_results() as results:
        recording = resolve_handle(results, handle)
    channel, band = results.run.channel, results.run.get_band(label)
    image = rendering.render_spectrogram(recording, channel, (start_s, end_s), band, width_px)
    return Response(image, media_type="image/png")


@_router.get("/audio")
def _get_audio(
    service: _Service,
    handle: str,
    start_s: Seconds,
    end_s: Seconds,
    slowdown: Annotated[int, Query(ge=1, le=20)] = 1,
) -> Response:
    with service.open_results() as results:
        recording = resolve_handle(results, handle)
    samples = rendering.render_audio(recording, results.run.channel, (start_s, end_s), slowdown)
    return Response(samples, media_type="application/octet-stream")


@_router.post("/relocate")
def _relocate_audio(service: _Service, body: schemas.RelocationRequest) -> Response:
    relocated_count, missing_count = service.relocate_audio(body.directory)
    content = schemas.RelocationJson(relocated_count=relocated_count, missing_count=missing_count)
    return _AsciiJsonResponse(content)


@_router.get("/thresholds")
def _propose_thresholds(service: _Service, precision: Probability) -> Response:
    with service.open_results() as results:
        proposals = overview.propose_thresholds(results, precision)
    return _AsciiJsonResponse([serializers.serialize_proposal(proposal) for proposal in proposals])


@_router.post("/thresholds")
def _set_thresholds(service: _Service, body: schemas.ThresholdsRequest) -> None:
    thresholds: dict[str | None, float] = dict(body.thresholds.items())  # widens the key type
    service.set_thresholds(thresholds, step_id=body.step_id)


@_router.post("/tables")
def _write_tables(service: _Service) -> None:
    service.write_tables()


@_router.get("/export")
def _export_checked_events(
    service: _Service,
    export_format: Annotated[Literal["tsv", "raven", "audacity"], Query(alias="format")],
) -> Response:
    """Return a zip of the files that `checked/` has in `export_format`."""
    buffer = io.BytesIO()
    with (
        service.open_results() as results,
        zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        if not results.answers.recording_keys:
            raise EarmarkError("there are no answers to export yet")
        for name, write in iter_checked_files(results, [export_format]):
            table = io.BytesIO()
            write(table)
            archive.writestr(escape_surrogates(name), table.getvalue())
    return Response(buffer.getvalue(), media_type="application/zip")

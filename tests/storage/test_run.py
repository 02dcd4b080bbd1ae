import json
from dataclasses import replace

import pytest

from earmark.core.hierarchy import Link
from earmark.storage.run import SummaryOptions, decode_run, encode_run
from tests.storage.helpers import make_run

RUN = make_run(
    ("owl", "unknown bird"),
    channel=2,
    parents={"bird": ["owl"]},
    links=(Link("owl", "bird"),),
    threshold_overrides={"owl": 0.75},
    formats=("tsv", "raven"),
    write_scores=True,
)
RUN_JSON = (
    '{"model": "m", "channel": 2, "labels": ["owl", "unknown bird"], '
    '"bands_hz": [[300, 500, 900], [30000, 40000, 50000]], "model_thresholds": [0.5, 0.5], '
    '"parents": {"bird": ["owl"]}, "links": [["owl", "bird", "kind"]], '
    '"chosen_thresholds": {"owl": 0.75}, "formats": ["tsv", "raven"], "scores": true, '
    '"inconsistent": false, "finished": true}'
)


def test_run_round_trips_through_version_1_json():
    assert encode_run(RUN) == RUN_JSON
    assert decode_run(RUN_JSON) == RUN


def test_run_round_trips_with_optional_keys():
    summary = SummaryOptions({"a": "north"}, "Europe/London", "UTC", ["owl"])
    run = replace(RUN, time_expansion=2.5, timestamp_format="%d.%m.%y %H%M", summary=summary)
    assert decode_run(encode_run(run)) == run


def test_decode_run_names_key_with_wrong_type():
    with pytest.raises(ValueError, match="model_thresholds"):
        decode_run(json.dumps(json.loads(RUN_JSON) | {"model_thresholds": "high"}))


def test_run_settings_derive_thresholds_known_labels_and_bands():
    assert RUN.thresholds == (0.75, 0.5)
    assert RUN.known_labels == ("owl",)
    assert RUN.get_band("owl") == (300, 500, 900)
    assert RUN.get_band("added by a reviewer") == (300, 500, 50_000)

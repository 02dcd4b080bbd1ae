import numpy as np
import pytest
import torch

from earmark import EarmarkError, Event
from earmark.training.config import NetConfig
from earmark.training.net.config import (
    TimeScales,
    build_trainer_config,
    compute_default_step_count,
    compute_fine_tuning_rate,
    compute_time_scales,
)
from tests.training.net.helpers import make_bag, make_dataset, make_trainer_config


@pytest.mark.parametrize(
    ("recording_count", "label_count", "expected"),
    [(2, 1, 400), (100, 1, 1300), (20, 20, 2600), (6400, 1, 5200), (10, 640, 10_400)],
)
def test_default_step_count_grows_sublinearly(recording_count, label_count, expected):
    assert compute_default_step_count(np.ones((recording_count, label_count), bool)) == expected


def test_time_scales_follow_event_duration():
    assert compute_time_scales(3.0, 50) == TimeScales(smoothing_frames=8, max_gap_frames=11)
    assert compute_time_scales(0.005, 800) == TimeScales(smoothing_frames=2, max_gap_frames=1)


@pytest.mark.parametrize(("incomplete", "expected"), [(False, [False, True]), (True, [True, True])])
def test_review_only_labels_are_always_incomplete(incomplete, expected):
    bags = make_bag("dog"), make_bag("owl")
    dataset = make_dataset(*bags, incomplete=incomplete, review_only_labels=["owl"])
    assert build_trainer_config(NetConfig(), dataset, 0).is_label_incomplete.tolist() == expected


def test_zero_rounds_are_rejected_with_hierarchy_or_answers():
    with_hierarchy = make_dataset(make_bag("owl"), make_bag(), links=[("owl", "bird")])
    with pytest.raises(EarmarkError, match=r"hierarchy .*rounds"):
        build_trainer_config(NetConfig(rounds=0), with_hierarchy, 0)
    with_answers = make_dataset(make_bag("owl", negative_events=(Event(0, 1, "owl", 1),)))
    with pytest.raises(EarmarkError, match=r"answers .*rounds"):
        build_trainer_config(NetConfig(rounds=0), with_answers, 0)


def test_trainer_config_keeps_options_and_seed():
    config = build_trainer_config(NetConfig(rounds=3, steps=50), make_dataset(make_bag("owl")), 7)
    assert (config.round_count, config.step_count, config.seed) == (3, 50, 7)


def test_unknown_device_is_rejected():
    with pytest.raises(EarmarkError, match=r'"tpu".*cpu'):
        build_trainer_config(NetConfig(device="tpu"), make_dataset(make_bag("owl")), 0)


def test_seed_torch_restores_generator_state():
    state = torch.get_rng_state()
    with make_trainer_config(seed=3).seed_torch():
        assert torch.rand(1) == torch.rand(1, generator=torch.Generator().manual_seed(3))
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(("step_count", "expected"), [(100, 0.02), (650, 0.016), (9000, 0.008)])
def test_fine_tuning_rate_falls_with_step_count_within_limits(step_count, expected):
    assert compute_fine_tuning_rate(step_count) == pytest.approx(expected)

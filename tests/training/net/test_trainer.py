from dataclasses import replace

import numpy as np
import pytest
import torch

from earmark import EarmarkError
from earmark.training.net.dataset import ExampleSet, Supervision, TrainingExample, TrainingStage
from earmark.training.net.network import ContextConfig, Network
from earmark.training.net.trainer import (
    build_lr_schedule,
    find_suspected_labels,
    fit_network,
    plan_rounds,
)
from tests.training.net.helpers import (
    TIME_SCALES,
    make_example_set,
    make_predictions,
    make_trainer_config,
    write_features,
)

WEAK, PSEUDO = TrainingStage.WEAK_LABELS, TrainingStage.PSEUDO_LABELS


class SoftmaxPooling(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.sharpness = torch.nn.Parameter(torch.ones(()))

    def forward(self, logits):
        return ((self.sharpness * logits).softmax(-1) * logits).sum(-1)


@pytest.fixture
def example_set(tmp_path):
    return make_example_set(tmp_path).discard_estimates()


def run_fit(example_set, **options):
    config = make_trainer_config(**options)
    rng = np.random.default_rng(config.seed)
    return fit_network(example_set, config, TIME_SCALES, rng, map, Network)


def have_equal_weights(first_network, second_network):
    first, second = first_network.state_dict(), second_network.state_dict()
    return all(torch.equal(first[name], second[name]) for name in first)


def test_lr_schedule_has_warmup_plateau_and_linear_decay():
    schedule = build_lr_schedule(199.8, peak_scale=0.5)
    assert len(schedule) == 200
    samples = [schedule[step] for step in (0, 29, 60, 130, 199)]
    assert samples == pytest.approx([0.5 / 30, 0.5, 0.5, 0.25, 0.5 / 140])


@pytest.mark.parametrize(
    ("round_count", "stages", "step_counts", "first_flagging_round"),
    [
        (2, [WEAK] * 3 + [PSEUDO] * 3, [73, 73, 74, 300, 300, 180], 3),
        (0, [WEAK] * 4, [273, 273, 274, 180], 1),
    ],
)
def test_plan_rounds_divides_steps(round_count, stages, step_counts, first_flagging_round):
    rounds = plan_rounds(1000, round_count)
    assert [r.stage for r in rounds] == stages
    assert [r.previous_stage for r in rounds] == [None, *stages[:-1]]
    assert [len(r.lr_schedule) for r in rounds] == step_counts
    assert [r for r in rounds if r.flags_missing_labels] == rounds[first_flagging_round:]
    assert [r for r in rounds if r.uses_band_limiting] == rounds[-1:]


def test_fit_network_returns_estimates_without_modifying_examples(example_set):
    fit = run_fit(example_set)
    assert (fit.stage, fit.network.context) == (PSEUDO, ContextConfig(use_long_context=True))
    assert fit.peak_logits.shape == fit.peak_frames.shape == (9, 2)
    has_pseudo_labels = [example.pseudo_labels is not None for example in fit.example_set.examples]
    assert has_pseudo_labels == example_set.tag_matrix.any(axis=1).tolist()
    assert {(e.predictions, e.pseudo_labels) for e in example_set.examples} == {(None, None)}


def test_weights_depend_only_on_seed_and_training_data(example_set, tmp_path):
    fit = run_fit(example_set, seed=1)
    assert have_equal_weights(fit.network, run_fit(example_set, seed=1).network)
    assert not have_equal_weights(fit.network, run_fit(example_set, seed=2).network)

    features = write_features(tmp_path / "other", 200, [(10, 90, slice(10, 20))])
    examples = [
        replace(example, features=features) if is_validation else example
        for example, is_validation in zip(
            example_set.examples, example_set.is_validation, strict=True
        )
    ]
    other_fit = run_fit(replace(example_set, examples=examples), seed=1)
    assert have_equal_weights(fit.validation_network, other_fit.validation_network)
    assert not have_equal_weights(fit.network, other_fit.network)


def test_custom_pooling_module_is_trained_without_pseudo_labels(example_set):
    pooling = SoftmaxPooling()
    fit = run_fit(example_set, pooling=pooling, round_count=0)
    assert pooling.sharpness.item() != 1
    assert (fit.stage, fit.network.context) == (WEAK, ContextConfig(use_long_context=False))
    assert all(example.pseudo_labels is None for example in fit.example_set.examples)


def test_non_finite_loss_is_reported(example_set):
    with pytest.raises(EarmarkError, match=r"loss is nan.*pooling"):
        run_fit(example_set, pooling=lambda logits: logits.amax(-1) * torch.nan)


def test_suspected_labels_exclude_complete_labels_and_untagged_recordings(tmp_path):
    features = write_features(tmp_path / "f", 10)
    examples = [
        TrainingExample(
            features,
            Supervision(is_untagged=is_untagged),
            make_predictions([[0]], peak_logits=[logit, logit]),
        )
        for logit, is_untagged in [(5, False), (9, True), (4, False), (3, False)]
    ]
    tag_matrix = np.array([[1, 1], [0, 0], [0, 0], [0, 0]], bool)
    example_set = ExampleSet(examples, tag_matrix, np.zeros(4, bool))
    suspected = find_suspected_labels(example_set, np.array([False, True]))
    assert [labels.tolist() for labels in suspected] == [[], [], [1], []]

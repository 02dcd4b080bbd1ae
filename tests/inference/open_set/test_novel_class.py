import numpy as np

from earmark.inference.open_set.novel_class import NovelClassScorer, OpenSetOutputs

FRAME_COUNT = 30
CENTER_FRAME = FRAME_COUNT // 2


def make_constant_outputs(label_logits, superclass_logits, familiarity):
    """Return outputs whose any-superclass logit equals that of the first superclass."""
    return OpenSetOutputs(
        label_logits=np.full((FRAME_COUNT, len(label_logits)), label_logits, float),
        superclass_logits=np.full((FRAME_COUNT, len(superclass_logits)), superclass_logits, float),
        any_superclass_logits=np.full(FRAME_COUNT, superclass_logits[0], float),
        familiarity=np.full(FRAME_COUNT, familiarity, float),
        embeddings=np.zeros((FRAME_COUNT, 0)),
    )


def score_single_class(specific, general, familiarity):
    scorer = NovelClassScorer(np.ones((1, 1), bool), np.zeros((1, 1), bool), np.zeros(1, bool))
    outputs = make_constant_outputs([specific], [general], familiarity)
    return scorer.score_frames(outputs).logits[CENTER_FRAME]


def test_low_general_logit_outweighs_low_familiarity():
    assert (
        score_single_class(specific=-6, general=3.5, familiarity=-5)
        < score_single_class(specific=-6, general=8, familiarity=0)
        < score_single_class(specific=-6, general=8, familiarity=-1)
    )


def test_familiarity_determines_ranking_of_saturated_logits():
    familiar_logit = score_single_class(specific=30, general=60, familiarity=0)
    assert familiar_logit < score_single_class(specific=60, general=20, familiarity=-2)


def test_most_specific_accepted_superclass_is_selected_and_ignores_other_stationary_labels():
    animal_index, bird_index = 0, 1
    scorer = NovelClassScorer(
        has_label=np.array([[1, 1], [1, 0]], bool),  # the labels are wren and cicada
        has_descendant=np.array([[0, 1], [0, 0]], bool),
        is_stationary=np.array([False, True]),
    )

    def find_novel_superclass(wren, cicada, animal, bird):
        scores = scorer.score_frames(make_constant_outputs([wren, cicada], [animal, bird], -1))
        return scores.superclass_indices[CENTER_FRAME] if scores.logits[CENTER_FRAME] > 0 else None

    assert find_novel_superclass(wren=-6, cicada=-6, animal=9, bird=5) == bird_index
    assert find_novel_superclass(wren=-6, cicada=9, animal=9, bird=5) == bird_index
    assert find_novel_superclass(wren=-6, cicada=-6, animal=9, bird=-5) == animal_index
    assert find_novel_superclass(wren=9, cicada=-6, animal=9, bird=5) is None
    assert find_novel_superclass(wren=-6, cicada=9, animal=9, bird=-5) is None
    assert find_novel_superclass(wren=-6, cicada=-6, animal=-5, bird=-5) is None

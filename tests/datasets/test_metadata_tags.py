import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import earmark
from earmark.datasets.loading import load_bags
from earmark.datasets.metadata_tags import LabelMatcher
from tests.helpers import add_guano_metadata, encode_media, run_command

SYNONYMS = {"dog": ["puppy", "hound"], "cat": [], "lion": [], "sea_lion": [], "mésange": ["山雀"]}


def find_affirmed_labels(text):
    mentions = LabelMatcher(SYNONYMS).iter_mentions(text)
    return {mention.label for mention in mentions if not mention.is_negated}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("DOGS barking, and a cat's purr", {"dog", "cat"}),
        ("Puppies!", {"dog"}),
        ("hotdog, dogma, catalogue, bobcat", set()),
        ("no dogs", set()),
        ("There aren't any dogs", set()),
        ("without dogs, cats or lions", set()),
        ("a dog-free park", set()),
        ("no dogs, just a cat", {"cat"}),
        ("No wind. Dog barks", {"dog"}),
        ("no wind, dog barks", {"dog"}),
        ("not a cat but a hound", {"dog"}),
        ("No dogs, cats and lions", set()),
        ("the dog was not heard. Cats: none", set()),
        ("Non-stop dogs, free download; no copyright cat", {"dog", "cat"}),
        ("Sea lions", {"sea_lion"}),
        ("see https://example.org/dog", set()),
        ("#mesange", {"mésange"}),
        ("清晨的山雀叫声", {"mésange"}),
    ],
)
def test_matcher_handles_whole_words_synonyms_and_negation(text, expected):
    assert find_affirmed_labels(text) == expected


@given(st.text(max_size=30), st.text(max_size=30))
def test_mention_in_separate_sentence_is_independent_of_context(prefix, suffix):
    assert "dog" in find_affirmed_labels(f"{prefix} . A dog barks . {suffix}")


@pytest.fixture(scope="module")
def media_directory(tmp_path_factory):
    directory, samples = tmp_path_factory.mktemp("media"), np.zeros(2000)
    encode_media(directory / "title.mp3", samples, "mp3", title="=A puppy, no cats")
    encode_media(
        directory / "comment.m4a", samples, "aac", comment="cat and dog", artist="The Lions"
    )
    encode_media(directory / "keywords.flac", samples, "flac", keywords="zoo; lion")
    encode_media(directory / "video.v2.mp4", samples, "aac", video=True)
    sidecar = {"title": None, "tags": ["no", "cats"]}
    (directory / "video.v2.info.json").write_text(json.dumps(sidecar))
    encode_media(
        directory / "negated.wav", samples, "pcm_s16le", title="dog park", comment="No dogs today"
    )
    encode_media(directory / "dog.wav", samples, "pcm_s16le")
    add_guano_metadata(directory / "dog.wav", **{"Species Manual ID": "Myoluc"})
    (directory / "bad.wav").touch()
    return directory


def test_tags_command_writes_table_that_training_reads(media_directory, tmp_path):
    options = ("--labels", "dog=puppy,cat", "--labels", 'lion,"Myotis, little brown=MYOLUC"')
    result = run_command("tags", media_directory, *options, "-o", tmp_path / "tags.csv")
    assert result.returncode == 0
    assert "2 of 7" in result.stderr
    bags = load_bags(media_directory, tmp_path / "tags.csv")
    assert {bag.recording.name: bag.tags for bag in bags} == {
        "comment.m4a": {"cat", "dog"},
        "dog.wav": {"Myotis, little brown"},
        "keywords.flac": {"lion"},
        "title.mp3": {"dog"},
        "video.v2.mp4": {"cat"},
    }


def test_find_tags_uses_guano_species_by_default(media_directory):
    assert earmark.find_tags(media_directory) == {"dog.wav": ["Myoluc"]}


def test_find_tags_searches_file_names_only_on_request(media_directory):
    assert "dog.wav" not in earmark.find_tags(media_directory, ["dog"])
    assert "dog.wav" in earmark.find_tags(media_directory, ["dog"], file_names=True)

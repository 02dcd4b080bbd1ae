import json

import pytest

import earmark
from earmark import EarmarkError, Event, Hierarchy
from earmark.core.annotations import Bag
from earmark.core.hierarchy import Link
from earmark.core.recording import Recording
from earmark.datasets.taxonomy import (
    build_single_parent_spec,
    build_taxonomy,
    load_hierarchy_spec,
    resolve_labels,
    select_labels,
)

ANIMAL_LINKS = [("wren", "bird"), ("robin", "bird"), ("bird", "animal"), ("dog", "animal")]


def create_bags(*tag_lists):
    """Return a bag for each string of semicolon-separated tags."""
    return [
        Bag(Recording(str(index), ""), frozenset(filter(None, tags.split(";"))))
        for index, tags in enumerate(tag_lists)
    ]


def resolve_taxonomy(links, *tag_lists, **options):
    hierarchy, bags = resolve_labels(create_bags(*tag_lists), load_hierarchy_spec(links), **options)
    return build_taxonomy(hierarchy, bags), bags


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("wren,bird\nbird,Wren\n", "cycle: .*wren"),
        ("wern,bird\nrobin,bird\n", 'tag "wren" .* has "wern"'),
        ("wren,bird\nrobin,brid\nowl,bird\n", 'parent "brid" .* "bird"'),
        ("car,vehicle\n", "none of the tags"),
    ],
)
def test_invalid_hierarchy_raises_error_with_cause(tmp_path, rows, message):
    (path := tmp_path / "hierarchy.csv").write_text("child,parent\n" + rows)
    with pytest.raises(EarmarkError, match=message):
        resolve_taxonomy(path, "wren", "robin")


def test_similar_names_are_accepted_if_declared_or_digits_differ(caplog):
    links = [("crow", "Corvus"), ("deer", "Cervus"), ("call2", "Corvus"), ("cow", "Cervus")]
    declarations = [("Corvus", ""), ("Cervus", ""), ("crown", "")]
    taxonomy, _ = resolve_taxonomy(links + declarations, "crow", "deer", "call1", "crown")
    assert taxonomy.labels_by_parent == {"Cervus": ["deer"], "Corvus": ["crow"]}
    assert "not in the hierarchy (1): call1" in caplog.text


def test_parent_tag_is_not_a_label_and_leaves_subclasses_uncertain():
    tag_lists = "Wren", "robin;bird", "bird", "unknown bird", "animal", "dog", ""
    taxonomy, bags = resolve_taxonomy(ANIMAL_LINKS, *tag_lists)
    assert [sorted(bag.tags) for bag in bags] == [["Wren"], ["robin"], [], [], [], ["dog"], []]
    birds, animals = ["Wren", "robin"], ["Wren", "dog", "robin"]
    assert taxonomy.labels_by_parent == {"animal": animals, "bird": birds}
    uncertain_labels = [sorted(taxonomy.get_uncertain_labels(bag)) for bag in bags]
    assert uncertain_labels == [[], [], birds, birds, animals, [], []]
    parents = [sorted(taxonomy.get_non_target_parents(bag)) for bag in bags[1:5]]
    assert parents == [[], ["animal", "bird"], ["animal", "bird"], ["animal"]]


def test_unknown_tag_and_known_subclass_can_co_occur():
    taxonomy, (bag, _) = resolve_taxonomy(ANIMAL_LINKS, "wren;Unknown Bird", "robin")
    assert bag.tags == {"wren"}
    assert taxonomy.get_uncertain_labels(bag) == {"robin"}
    assert taxonomy.get_non_target_parents(bag) == {"bird"}


def test_unrequested_subclass_is_positive_for_parent_and_negative_for_siblings():
    taxonomy, (_, bag) = resolve_taxonomy(ANIMAL_LINKS, "wren", "robin", requested_labels=["wren"])
    assert taxonomy.labels_by_parent == {"bird": ["wren"]}
    assert taxonomy.get_non_target_parents(bag) == {"bird"}
    assert taxonomy.get_uncertain_labels(bag) == set()


def test_requested_parent_inherits_tags_but_not_events_of_subclasses():
    events = Event(0, 1, "wren", 1), Event(1, 2, "dog", 1)
    original = Bag(Recording("a", ""), frozenset(["wren", "dog"]), events)
    (bag,) = select_labels([original], Hierarchy(ANIMAL_LINKS), ["bird", "dog"])
    assert bag.tags == {"bird", "dog"}
    assert [event.label for event in bag.events] == ["dog"]


def test_whole_implies_its_parts():
    links = [("a", "song", "part"), ("b", "song", "part")]
    taxonomy, bags = resolve_taxonomy(links, "song;a;b", "song", "a", "b")
    assert taxonomy.parts_by_whole == {"song": ["a", "b"]}
    assert [bag.tags for bag in bags] == [{"song", "a", "b"}] * 2 + [{"a"}, {"b"}]


def test_extra_links_add_only_new_subclasses_of_existing_parents():
    extra_links = [Link("owl", "Bird"), Link("dog", "bird"), Link("cod", "fish")]
    taxonomy, _ = resolve_taxonomy(ANIMAL_LINKS, "owl", "dog", "cod", extra_links=extra_links)
    assert taxonomy.labels_by_parent == {"animal": ["dog", "owl"], "bird": ["owl"]}


def test_single_parent_spec_links_all_other_tags():
    spec = build_single_parent_spec("Bird", create_bags("wren;bird", "unknown bird", "owl"))
    assert spec.links == [("owl", "Bird", "kind"), ("wren", "Bird", "kind")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"parent": "bird", "method": "mi-svm"}, r"method.*\bnet\b"),
        ({"parent": "bird", "hierarchy": ANIMAL_LINKS}, "not both"),
        ({"parent": " "}, "is empty"),
        ({"hierarchy": ["wren"]}, "a link must"),
    ],
)
def test_train_rejects_invalid_hierarchy_options(tmp_path, options, message):
    (tmp_path / "a.wav").touch()
    with pytest.raises(EarmarkError, match=message):
        earmark.train(tmp_path, {"a.wav": ["wren"]}, **options)


@pytest.fixture
def ontology_path(shared_data):
    return next(shared_data.glob("labels/**/audioset-ontology.json"))


def test_audioset_ontology_matches_names_ids_and_fsd50k_spellings(ontology_path):
    ids = {node["name"]: node["id"] for node in json.loads(ontology_path.read_text())}
    tag_lists = "Bark;Dog;Animal", "howl", ids["Meow"], "Male_speech_and_man_speaking", "Dog"
    taxonomy, bags = resolve_taxonomy(ontology_path, *tag_lists)
    assert taxonomy.labels_by_parent["Dog"] == ["Bark", "howl"]
    assert taxonomy.labels_by_parent["Cat"] == [ids["Meow"]]
    assert taxonomy.labels_by_parent["Speech"] == ["Male_speech_and_man_speaking"]
    assert "Human sounds" not in taxonomy.labels_by_parent  # the same tags as Speech
    assert taxonomy.get_uncertain_labels(bags[0]) == set()
    assert taxonomy.get_uncertain_labels(bags[4]) == {"Bark", "howl"}


def test_audioset_ontology_reports_typos_only_in_long_tags(ontology_path):
    taxonomy, _ = resolve_taxonomy(ontology_path, "dog", "cow")
    assert taxonomy.labels_by_parent == {"Domestic animals, pets": ["dog"]}
    with pytest.raises(EarmarkError, match='has "Chainsaw"'):
        resolve_taxonomy(ontology_path, "dog", "chainsw")

import pytest

from earmark import EarmarkError
from earmark.io.class_lists import find_class_list, read_class_list

SPECIES = (("Rüppell's Warbler", "Curruca ruppeli"), ("Dog",))
SOUNDS = (("Chirp, tweet",), ("Bass_guitar",))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    ("filename", "text", "expected"),
    [
        ("a.txt", "Curruca ruppeli_Rüppell's Warbler\r\nDog_Dog\r\n\r\n", SPECIES),
        (
            "a.csv",
            "Title\nsci_name;com_name;class\nCurruca ruppeli;Rüppell's Warbler;Aves\nDog\n",
            SPECIES,
        ),
        ("a.txt", "Chirp, tweet\nBass_guitar", SOUNDS),
        ("a.csv", 'index,mid,display_name\n1,/m/1,Bass_guitar\n0,/m/0,"Chirp, tweet"\n', SOUNDS),
        ("a.tsv", "2\tBass_guitar\n1\tChirp, tweet\n", SOUNDS),
        ("a.csv", 'inat2024_fsd50k\n"Chirp, tweet"\nBass_guitar\n', SOUNDS),
    ],
)
def test_lists_are_read_in_output_order(tmp_path, filename, text, expected, encoding):
    (tmp_path / filename).write_bytes(text.encode(encoding))
    assert read_class_list(tmp_path / filename).names == expected


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("index,name\n0,dog\n0,cat\n", 'row 3: the index "0" is repeated'),
        ("index,name\n0,dog\n1,\n", "row 3: the class has no name"),
    ],
)
def test_invalid_rows_are_rejected(tmp_path, text, expected_message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(EarmarkError, match=expected_message):
        read_class_list(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("filenames", "expected"),
    [
        (["Net_V2_Labels_de.txt", "Net_V2_Labels.txt", "labels.txt"], "Net_V2_Labels.txt"),
        (["Net_V2_Labels_af.txt", "Net_V2_Labels_en_uk.txt"], "Net_V2_Labels_en_uk.txt"),
        (["Net_Labels.txt", "net_v2_fp32_classes.csv"], "net_v2_fp32_classes.csv"),
        (["Other_Labels.txt", "labels.csv"], "labels.csv"),
        (["Net_V2_FP32.txt"], "Net_V2_FP32.txt"),
        (["labels/de.txt", "labels/en_us.txt"], "labels/en_us.txt"),
        (["Other_Labels.txt", "Net_V_Labels.txt", "notes.txt"], None),
    ],
)
def test_list_beside_weights_is_found_by_name(tmp_path, filenames, expected):
    (tmp_path / "labels").mkdir()
    for filename in filenames:
        (tmp_path / filename).write_text(f"dog\n{filename}\n")
    classes = find_class_list(tmp_path / "Net_V2_FP32.onnx", 2)
    assert classes.names == ((("dog",), (expected,)) if expected else ())


def test_wrong_length_is_an_error_only_for_list_named_after_model(tmp_path):
    path = tmp_path / "labels.txt"
    path.write_text("dog\ncat\ncow\n")
    assert not find_class_list(tmp_path / "net.onnx", 2)
    path.rename(tmp_path / "net_labels.txt")
    with pytest.raises(EarmarkError, match="lists 3 classes, but the classifier has 2 outputs"):
        find_class_list(tmp_path / "net.onnx", 2)

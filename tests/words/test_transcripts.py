import pytest

from earmark import EarmarkError
from earmark.audio.discovery import find_recordings
from earmark.core.recording import Recording
from earmark.words.transcripts import align_with_reference, read_transcripts
from tests.words.helpers import VOCABULARY, write_fake_speech


def test_alignment_marks_oov_words_and_errors():
    hypothesis = "the gather coal sat on red mat".split()
    reference = "the gathercole sat on a mat".split()
    is_oov, is_error = align_with_reference(hypothesis, reference, VOCABULARY)
    assert is_oov.tolist() == [0, 1, 1, 0, 0, 0, 0]
    assert is_error.tolist() == [0, 1, 1, 0, 0, 1, 0]


@pytest.mark.parametrize(
    ("filename_pattern", "has_speaker_column"),
    [
        ("{speaker}/{index}.wav", False),
        ("{speaker}{index:04}.wav", False),
        ("{index}-{speaker}.wav", True),
    ],
)
def test_folds_are_speaker_disjoint(tmp_path, filename_pattern, has_speaker_column):
    speakers = {
        filename_pattern.format(speaker=speaker, index=index): speaker
        for speaker in range(100, 112)
        for index in range(9)
    }
    if has_speaker_column:
        rows = [
            "filename,speaker,text",
            *(f"{name},{speaker},well, hello" for name, speaker in speakers.items()),
        ]
    else:
        rows = ["filename,text", *(f"{name},well, hello" for name in speakers)]
    (path := tmp_path / "transcripts.csv").write_text("\n".join(rows))
    transcripts = read_transcripts(path, [Recording(name, f"/in/{name}") for name in speakers])
    assert {transcript.text for transcript in transcripts.values()} == {"well hello"}
    assert len({(speakers[r.name], transcript.fold) for r, transcript in transcripts.items()}) == 12
    assert len({transcript.fold for transcript in transcripts.values()}) == 5


def read_table_text(directory, text, **columns):
    """Return each recording's (text, fold)."""
    (path := directory / "transcripts.csv").write_text(text)
    recordings = [Recording(name, f"/in/{name}") for name in ("x/a.wav", "y/b.wav", "y/c.wav")]
    transcripts = read_transcripts(path, recordings, **columns)
    return [(transcript.text, transcript.fold) for transcript in transcripts.values()]


@pytest.mark.parametrize("cell", ["", " ", "?", "NA", "ditto", "#N/A"])
def test_row_without_speaker_is_rejected(tmp_path, cell):
    text = f"filename,speaker,text\na.wav,ann,one\nb.wav,ann,two\nb.wav,{cell},three\nc.wav,bo,four"
    with pytest.raises(EarmarkError, match=r'transcripts.csv, row 4: .*column "speaker"'):
        read_table_text(tmp_path, text)


def test_speaker_is_optional_without_text_or_in_all_rows(tmp_path):
    text = "filename,speaker,text\na.wav,ann,one\nb.wav,Ann,two\nc.wav,,"
    assert read_table_text(tmp_path, text) == [("one", 0), ("two", 0)]
    text = "filename,speaker,text\na.wav,,one\nb.wav,,two\nc.wav,,three"
    assert read_table_text(tmp_path, text) == [("one", 0), ("two", 1), ("three", 1)]


def test_speakers_who_share_a_recording_share_a_fold(tmp_path):
    text = "filename,speaker,text\na.wav,ann,one\nb.wav,cy,two\nc.wav,bo,three\nc.wav,ann,four"
    assert read_table_text(tmp_path, text) == [("one", 0), ("two", 1), ("three four", 0)]


@pytest.mark.parametrize("header", ["filename,notes", "filename,text,sentence"])
def test_table_without_certain_text_column_is_rejected(tmp_path, header):
    with pytest.raises(EarmarkError, match=r"Set .*text.column.* to one of: filename, "):
        read_table_text(tmp_path, f"{header}\na.wav{',one' * header.count(',')}")


def test_given_columns_are_used(tmp_path):
    text = "clip,who,text,said\na.wav,ann,-,one\nb.wav,bo,-,two\nc.wav,ann,-,three"
    columns = {"file_column": "clip", "text_column": "said", "speaker_column": "who"}
    assert read_table_text(tmp_path, text, **columns) == [("one", 0), ("two", 1), ("three", 0)]


def test_duplicate_recordings_share_a_fold(tmp_path):
    texts = {"ann/1.wav": "cat", "bo/1.wav": "dog", "copies/1.wav": "cat"}
    for name, text in texts.items():
        write_fake_speech(tmp_path / name, text)
    transcripts = read_transcripts(texts, find_recordings(tmp_path))
    assert [transcript.fold for transcript in transcripts.values()] == [0, 1, 0]

"""Write `v1/`: files in version 1 of every stored format, and the outputs expected from them.

This script runs against commit 673c0dc only, because it imports that commit's internal modules.
It documents how the files were made. Never regenerate them with later code: they represent files
that users already have. A new format version gets a new directory and a new script.

    git worktree add ../earmark-673c0dc 673c0dc
    PYTHONPATH=../earmark-673c0dc/src OMP_NUM_THREADS=1 python tests/golden/generate_v1.py WORK_DIR

Trained models are cached in WORK_DIR. All audio is synthetic, and no weights are pretrained.
"""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path

import av
import numpy as np
import onnx
import soundfile
import torch
import transformers
from earmark.formats.results import open_results
from earmark.review.desk import Desk
from earmark.review.pool import handle_of
from earmark.sounds.synthetic import bark, chirp, engine, hiss, noise, trill, warble
from onnx import helper, numpy_helper
from scipy.signal import lfilter

import earmark
from earmark.incongruence.context import Context
from earmark.people.group import Enrolment

OUTPUT_DIRECTORY = Path(__file__).absolute().with_name("v1")
RECORDINGS_DIRECTORY = OUTPUT_DIRECTORY / "recordings"
EXPECTED_DIRECTORY = OUTPUT_DIRECTORY / "expected"
RATE_HZ = 16_000
MODIFIED_NS = 1_700_000_000 * 10**9  # Git stores no mtime, so the tests restore this one
MODEL_NAMES = ("demo", "net", "hierarchy", "encoder", "mi-svm", "bp-mil")

SONG_FILENAME = "north/20240501_053000.flac"
MIXED_FILENAME = "north/20240502_061500.flac"
NOVEL_FILENAME = "south/20240501_220000Z.flac"
REORDERED_FILENAME = "south/undated.flac"
DAMAGED_FILENAME = "south/damaged.mp3"
UNREADABLE_FILENAME = "south/unreadable.wav"
INTACT_FILENAMES = (SONG_FILENAME, MIXED_FILENAME, NOVEL_FILENAME, REORDERED_FILENAME)

TOKENS = ("<pad>", "|", *"ACDEGHMNOST")
SPEECH_RATE_HZ, SPEECH_HOP_LENGTH = 2000, 40
VOCABULARY = ["the", "cat", "dog", "sat", "on", "mat", "and", "home", "came", "to"]
MISSING_WORDS = ["hedge", "gnome", "chest", "monads"]
# Pitch in Hz and formant scale. The last speaker is not enrolled.
SPEAKERS = {"ann": (210, 1.15), "bo": (100, 0.9), "cy": (150, 1.0), "stranger": (290, 1.35)}
VOWEL_FORMANTS_HZ = [(730, 1090, 2440), (270, 2290, 3010), (530, 1840, 2480), (570, 840, 2410)]


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=1) + "\n")


def write_audio(path, samples, rate_hz=RATE_HZ):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate_hz, "PCM_16")


def synthesize_sequence(rng, sounds, duration_s, pause_s=(0.5, 0.7)):
    """Return the samples and the (onset_s, offset_s, label) rows of consecutive `sounds`."""
    samples = noise(rng, round(duration_s * RATE_HZ), lambda hz: (hz + 100) ** -0.5)
    samples /= samples.std()
    events, start = [], round(rng.uniform(0.5, 0.9) * RATE_HZ)
    for synthesize in sounds:
        sound = synthesize(rng)[: len(samples) - start]
        fade = np.minimum(np.arange(len(sound)) / (0.01 * RATE_HZ), 1)
        gain = rng.uniform(2, 4) / sound.std()
        samples[start : start + len(sound)] += sound * fade * fade[::-1] * gain
        events.append((start / RATE_HZ, (start + len(sound)) / RATE_HZ, synthesize.__name__))
        start += len(sound) + round(rng.uniform(*pause_s) * RATE_HZ)
    return (samples / 1000).astype(np.float32), events  # a low level keeps FLAC files small


def write_encoder(path):
    """Write an ONNX encoder whose embedding is the crest factor in each of 48 bands."""
    filters = np.cos(np.outer(np.linspace(0.03, 3, 48), np.arange(64))) * np.hanning(64)
    graph = helper.make_graph(
        [
            helper.make_node("Conv", ["audio", "filters"], ["bands"], strides=[16]),
            helper.make_node("Abs", ["bands"], ["levels"]),
            helper.make_node("ReduceMax", ["levels"], ["peaks"], axes=[2], keepdims=0),
            helper.make_node("ReduceMean", ["levels"], ["means"], axes=[2], keepdims=0),
            helper.make_node("Div", ["peaks", "means"], ["embedding"]),
        ],
        "encoder",
        [helper.make_tensor_value_info("audio", onnx.TensorProto.FLOAT, (1, 1, "samples"))],
        [helper.make_empty_tensor_value_info("embedding")],
        [numpy_helper.from_array(filters[:, None].astype("f4"), "filters")],
    )
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), path)


def train_hierarchy_model():
    """Train a model with a parent class, a whole with parts, and label co-occurrence ratios."""
    rng = np.random.default_rng(9)
    singles = [(sound,) for sound in (bark, chirp, engine, hiss, trill)]
    pairs = [(chirp, hiss), (hiss, bark), (bark, chirp), (trill, bark), (hiss, trill)]
    sound_sequences = [(chirp, bark, hiss)] * 20 + singles * 12 + pairs * 5 + [()] * 8
    audio = [synthesize_sequence(rng, sounds, 5, (0.03, 0.1))[0] for sounds in sound_sequences]
    tags = [
        ["song"] if len(sounds) == 3 else [s.__name__ for s in sounds] for sounds in sound_sequences
    ]
    links = [("chirp", "bird"), ("trill", "bird")]
    links += [(part, "song", "part") for part in ("chirp", "bark", "hiss")]
    model = earmark.train(audio, tags, rate_hz=RATE_HZ, hierarchy=links, steps=600)
    # The training set is too small for a significant ratio, so these come from a larger table.
    tagged = [[1, 1, 0, 0], [0, 0, 1, 1], [1, 0, 1, 0], [0, 1, 1, 0], [0, 1, 0, 1]] * 100
    return replace(model, context=Context.learn(tagged, ["trill", "chirp", "bark", "engine"]))


def write_models(work_directory):
    demo_directory = work_directory / "demo"
    if not (demo_directory / "demo.model").exists():
        subprocess.run([sys.executable, "-m", "earmark", "demo", "-o", demo_directory], check=True)
    shutil.copy(demo_directory / "demo.model", work_directory)
    write_encoder(encoder := OUTPUT_DIRECTORY / "encoder.onnx")
    options = {
        "net": {"steps": 300},
        "encoder": {"steps": 300, "encoder": encoder, "encoder_rate_hz": RATE_HZ},
        "mi-svm": {"method": "mi-svm", "components": 16, "mfccs": 13},
        "bp-mil": {"method": "bp-mil", "components": 16, "mfccs": 13, "hidden": 4},
    }
    for name in MODEL_NAMES:
        if not (path := work_directory / f"{name}.model").exists():
            if name == "hierarchy":
                train_hierarchy_model().save(path)
            else:
                earmark.train(
                    demo_directory / "train", demo_directory / "tags.csv", **options[name]
                ).save(path)
        shutil.copy(path, OUTPUT_DIRECTORY)


def write_damaged_mp3(path, samples):
    """Replace the audio from 3 s to 15 s with zero bytes, which seeking does not count as time."""
    with av.open(str(path), "w", options={"write_xing": "0", "id3v2_version": "0"}) as container:
        track = container.add_stream("libmp3lame", RATE_HZ, layout="mono")
        track.cctx.bit_rate = 32_000
        frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
        frame.rate, frame.pts = RATE_HZ, 0
        container.mux(track.encode(frame) + track.encode(None))
    content = bytearray(path.read_bytes())
    content[3 * 4000 : 15 * 4000] = bytes(12 * 4000)
    path.write_bytes(content)


def write_recordings():
    rng = np.random.default_rng(1)
    sequences = {
        SONG_FILENAME: synthesize_sequence(rng, [chirp, bark, hiss], 4, (0.04, 0.08)),
        MIXED_FILENAME: synthesize_sequence(rng, [trill, engine, bark], 6),
        NOVEL_FILENAME: synthesize_sequence(rng, [warble, warble, trill], 5.5),
        REORDERED_FILENAME: synthesize_sequence(rng, [hiss, bark, chirp], 4, (0.04, 0.08)),
    }
    for name, (samples, _) in sequences.items():
        write_audio(RECORDINGS_DIRECTORY / name, samples)
    sequences[DAMAGED_FILENAME] = synthesize_sequence(rng, [bark, trill], 19)
    write_damaged_mp3(RECORDINGS_DIRECTORY / DAMAGED_FILENAME, sequences[DAMAGED_FILENAME][0])
    (RECORDINGS_DIRECTORY / UNREADABLE_FILENAME).write_text("not audio\n")
    for path in RECORDINGS_DIRECTORY.rglob("*.*"):
        os.utime(path, ns=(MODIFIED_NS, MODIFIED_NS))
    rows = ["filename\tonset\toffset\tevent_label"]
    for name, (_, events) in sequences.items():
        rows += [f"{name}\t{onset:.3f}\t{offset:.3f}\t{label}" for onset, offset, label in events]
    (OUTPUT_DIRECTORY / "times.tsv").write_text("\n".join(rows) + "\n")


def load_model(name):
    encoder = OUTPUT_DIRECTORY / "encoder.onnx" if name == "encoder" else None
    return earmark.load(OUTPUT_DIRECTORY / f"{name}.model", encoder)


def record_detections():
    fields = "onset_s offset_s label confidence general specific nearest out_of_context".split()
    for name in MODEL_NAMES:
        model, detections = load_model(name), {}
        thresholds = dict(zip(model.labels, model.decision.thresholds, strict=True))
        min_margin = 0.02 if name in ("mi-svm", "bp-mil") else 0.1  # int8 networks vary more
        for filename in INTACT_FILENAMES:
            candidates = model.with_threshold(0).detect(RECORDINGS_DIRECTORY / filename).events
            if any(abs(e.confidence - thresholds[e.label]) < min_margin for e in candidates):
                continue  # on another CPU, this candidate could cross its threshold
            detection = model.detect(RECORDINGS_DIRECTORY / filename)
            detections[filename] = {
                "events": [{f: getattr(event, f) for f in fields} for event in detection.events],
                "probabilities": detection.probabilities,
            }
        expected = {
            "labels": model.labels,
            "parents": model.parents,
            "report": [asdict(row) for row in model.report],
            "detections": detections,
        }
        write_json(EXPECTED_DIRECTORY / f"{name}.json", expected)
        np.save(
            EXPECTED_DIRECTORY / f"{name}.npy",
            model.score(RECORDINGS_DIRECTORY / MIXED_FILENAME).logits.astype("<f2"),
        )


def find_candidate(directory, name, label):
    """Return the review key and the event of the most confident `label` in recording `name`."""
    with open_results(directory) as results:
        (entry,) = (entry for entry in results.analysed() if entry.name == name)
        candidates = (event for event in results.candidates(entry) if event.label == label)
        event = max(candidates, key=lambda event: event.confidence)
    return (handle_of(entry), event.onset_s, event.offset_s, label), event


def write_reviewed_results(directory, earlier_directory):
    """Write a results directory with every verdict, remark and queue."""
    shutil.copytree(OUTPUT_DIRECTORY / "runs/demo", earlier_directory)
    Desk(earlier_directory).answer(
        find_candidate(earlier_directory, DAMAGED_FILENAME, "trill")[0], "yes"
    )
    load_model("hierarchy").detect_all(
        RECORDINGS_DIRECTORY,
        directory,
        scores=True,
        formats=["csv", "raven", "audacity"],
        inconsistent=True,
        reviewed=earlier_directory,
    )
    desk = Desk(directory)

    def add_answer(name, label, verdict, queue, /, **corrections):
        key, event = find_candidate(directory, name, label)
        desk.answer(key, verdict, replace(event, **corrections) if corrections else None, queue)
        return key

    add_answer(SONG_FILENAME, "chirp", "yes", "teach")
    add_answer(SONG_FILENAME, "bark", "skip", "sample")
    add_answer(REORDERED_FILENAME, "hiss", "yes", "teach")
    add_answer(REORDERED_FILENAME, "hiss", "no", "answered")  # supersedes the previous answer
    add_answer(REORDERED_FILENAME, "chirp", "yes", "members", label="trill")
    add_answer(REORDERED_FILENAME, "bark", "no", "presence")
    add_answer(MIXED_FILENAME, "bark", "yes", "surest", offset_s=5.9)
    desk.finish_minute(find_candidate(directory, SONG_FILENAME, "hiss")[0][0], 0.0)
    # This label has a training example only if the damaged file is decoded without seeking.
    desk.add(
        (find_candidate(directory, DAMAGED_FILENAME, "bark")[0][0], 17.5, 18.0, "click"), "timeline"
    )
    key, event = find_candidate(directory, NOVEL_FILENAME, "unknown bird")
    with open_results(directory) as results:
        event_count = results.cluster_sizes()[event.cluster - 1][0]
    desk.name_cluster(key, event_count, "warble")
    earmark.export(directory, threshold={"engine": 0.25, "unknown bird": 0.4})


def record_reviewed_training(directory):
    tags = {
        MIXED_FILENAME: ["trill", "engine"],
        REORDERED_FILENAME: ["hiss", "chirp"],
        SONG_FILENAME: ["bark"],
    }
    model = earmark.train(RECORDINGS_DIRECTORY, tags, reviewed=directory, steps=3, rounds=1)
    examples = {row.label: row.examples for row in model.report}
    write_json(EXPECTED_DIRECTORY / "reviewed-training.json", {"tags": tags, "examples": examples})


def anonymize_paths(directory):
    """Store the recordings' paths below /recordings, and rewrite the tables that list them."""
    with closing(sqlite3.connect(directory / "results.sqlite")) as database, database:
        database.execute("UPDATE recordings SET path = CAST('/recordings/' || name AS BLOB)")
    tally = earmark.export(directory)
    for path in directory.glob("*.sqlite"):
        with closing(sqlite3.connect(path)) as database:
            database.execute("VACUUM")
    (directory / ".lock").unlink()
    return tally


def write_results(work_directory):
    for name in MODEL_NAMES:
        load_model(name).detect_all(RECORDINGS_DIRECTORY, OUTPUT_DIRECTORY / "runs" / name)
    shutil.rmtree(earlier_directory := work_directory / "earlier", ignore_errors=True)
    write_reviewed_results(results := OUTPUT_DIRECTORY / "results", earlier_directory)
    record_reviewed_training(results)
    for name in MODEL_NAMES:
        anonymize_paths(OUTPUT_DIRECTORY / "runs" / name)
    write_json(EXPECTED_DIRECTORY / "tally.json", asdict(anonymize_paths(results)))
    earmark.summarize(results, timezone="Europe/London").save(EXPECTED_DIRECTORY / "summary.tsv")
    for name, against in ("evaluation", None), ("comparison", OUTPUT_DIRECTORY / "runs/demo"):
        times = OUTPUT_DIRECTORY / "times.tsv"
        earmark.evaluate(results, times=times, against=against, resamples=50).save(
            EXPECTED_DIRECTORY / name
        )
        (EXPECTED_DIRECTORY / f"{name}.html").unlink()


def build_token_waveforms():
    """Return one frame of a cosine for each token, with shape (tokens, SPEECH_HOP_LENGTH)."""
    cycles = np.arange(1, len(TOKENS) + 1)
    return np.cos(2 * np.pi * np.outer(cycles, np.arange(SPEECH_HOP_LENGTH)) / SPEECH_HOP_LENGTH)


def write_acoustic_model(directory):
    """Write a wav2vec2 CTC model whose fixed weights map each cosine to its token."""
    token_count = len(TOKENS)
    config = transformers.Wav2Vec2Config(
        vocab_size=token_count,
        hidden_size=token_count,
        num_hidden_layers=0,
        num_attention_heads=1,
        conv_dim=[token_count],
        conv_kernel=[SPEECH_HOP_LENGTH],
        conv_stride=[SPEECH_HOP_LENGTH],
        feat_extract_norm="layer",
        num_conv_pos_embeddings=2,
        num_conv_pos_embedding_groups=1,
        mask_time_prob=0.0,
    )
    torch.manual_seed(0)
    model = transformers.Wav2Vec2ForCTC(config).requires_grad_(False)
    filters = torch.from_numpy(build_token_waveforms())[:, None]
    model.wav2vec2.feature_extractor.conv_layers[0].conv.weight.copy_(filters)
    model.wav2vec2.feature_projection.projection.weight.copy_(torch.eye(token_count))
    model.wav2vec2.feature_projection.projection.bias.zero_()
    model.wav2vec2.encoder.pos_conv_embed.conv.parametrizations.weight.original0.zero_()
    model.lm_head.weight.copy_(3 * torch.eye(token_count))
    model.lm_head.bias[0] = 1.0  # silence decodes as the blank token
    model.save_pretrained(directory)
    transformers.Wav2Vec2FeatureExtractor(sampling_rate=SPEECH_RATE_HZ).save_pretrained(directory)
    write_json(directory / "vocab.json", {token: index for index, token in enumerate(TOKENS)})
    tokenizer = transformers.Wav2Vec2CTCTokenizer(
        directory / "vocab.json", bos_token=None, eos_token=None, unk_token="<pad>"
    )
    tokenizer.save_pretrained(directory)


def synthesize_text(text):
    """Encode each character as two frames of its token and one blank frame."""
    indices = [TOKENS.index(character) for character in f"{text} ".upper().replace(" ", "|")]
    return build_token_waveforms()[[i for index in indices for i in (index, index, 0)]].ravel() / 99


def write_word_detector(work_directory):
    rng, directory = np.random.default_rng(2), OUTPUT_DIRECTORY / "words"
    write_acoustic_model(model := directory / "acoustic-model")
    texts = {
        f"speaker{index}/text.flac": " ".join(
            rng.permutation([*rng.choice(VOCABULARY, 8), *MISSING_WORDS])
        )
        for index in range(5)
    }
    for name, text in texts.items():
        write_audio(directory / "speech" / name, synthesize_text(text), SPEECH_RATE_HZ)
    shutil.rmtree(output := work_directory / "words", ignore_errors=True)
    earmark.find_words(directory / "speech", VOCABULARY, output, transcripts=texts, model=model)
    detector = shutil.copy(output / "words.detector", OUTPUT_DIRECTORY)
    earmark.find_words(directory / "speech", VOCABULARY, output, detector=detector, model=model)
    shutil.copy(output / "words.tsv", EXPECTED_DIRECTORY)
    write_json(directory / "inputs.json", {"vocabulary": VOCABULARY, "transcripts": texts})


def synthesize_voice(rng, speaker, duration_s):
    """Return random vowels from a source-filter model, which Silero VAD accepts as speech."""
    pitch_hz, formant_scale = SPEAKERS[speaker]
    syllables = []
    while sum(map(len, syllables)) < duration_s * RATE_HZ:
        position = np.linspace(0, 1, round(rng.uniform(0.15, 0.3) * RATE_HZ))
        contour = pitch_hz * rng.uniform(0.9, 1.1) * (1.1 - 0.2 * position)
        pulses = np.diff(np.floor(np.cumsum(contour) / RATE_HZ), prepend=0)
        syllable = lfilter([1], [1, -0.9], pulses + rng.normal(size=len(pulses)) / 100)
        for formant_hz in rng.choice(VOWEL_FORMANTS_HZ) * formant_scale:
            angle = 2 * np.pi * formant_hz / RATE_HZ
            syllable = lfilter([1], [1, -2 * 0.98 * np.cos(angle), 0.98**2], syllable)
        syllable = np.diff(syllable, prepend=0)
        syllables.append(syllable / syllable.std() * np.sin(np.pi * position) ** 0.7)
    samples = np.concatenate(syllables)[: duration_s * RATE_HZ]
    return (samples + rng.normal(size=len(samples)) / 100) / 200


def write_group(work_directory):
    rng, members = np.random.default_rng(3), list(SPEAKERS)[:-1]
    for speaker in members:
        path = work_directory / "people" / speaker / "voice.flac"
        write_audio(path, synthesize_voice(rng, speaker, 45))
    group = earmark.enroll(work_directory / "people", voice="plp")
    # Random face features add the `face.*` members. Checking audio never loads the face encoder.
    person_indices = np.repeat(range(len(members)), 5)
    features = rng.normal(size=(len(members), 8))[person_indices] + rng.normal(size=(15, 8)) / 4
    faces = Enrolment.learn(features.astype("f4"), person_indices, group.classifier)
    replace(
        group,
        representations={**group.representations, "face": "face-encoder"},
        enrolments={**group.enrolments, "face": faces},
    ).save(path := OUTPUT_DIRECTORY / "people.group")
    for speaker in "bo", "stranger":
        write_audio(OUTPUT_DIRECTORY / f"voices/{speaker}.flac", synthesize_voice(rng, speaker, 3))
    verdicts = earmark.load_group(path).check(OUTPUT_DIRECTORY / "voices").verdicts
    write_json(
        EXPECTED_DIRECTORY / "people.json", {name: asdict(row) for name, row in verdicts.items()}
    )


def assert_no_local_paths(work_directory):
    local_paths = OUTPUT_DIRECTORY.parents[2], work_directory, sys.prefix, earmark.__path__[0]
    for path in (path for path in OUTPUT_DIRECTORY.rglob("*") if path.is_file()):
        contents = [path.read_bytes()]
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                contents += map(archive.read, archive.namelist())
        for local_path in local_paths:
            assert os.fsencode(local_path) not in b"".join(contents), f"{path} has {local_path}"


def main():
    (work_directory := Path(sys.argv[1]).absolute()).mkdir(parents=True, exist_ok=True)
    os.environ["XDG_CACHE_HOME"] = str(work_directory / "cache")
    shutil.rmtree(OUTPUT_DIRECTORY, ignore_errors=True)
    EXPECTED_DIRECTORY.mkdir(parents=True)
    write_models(work_directory)
    write_recordings()
    record_detections()
    write_results(work_directory)
    write_word_detector(work_directory)
    write_group(work_directory)
    assert_no_local_paths(work_directory)


if __name__ == "__main__":
    main()

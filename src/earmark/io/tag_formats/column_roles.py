"""Classifies the columns of a table of tags or times by their names."""

import re
from collections.abc import Sequence
from enum import Enum, auto

from earmark.io.cell_lists import CommaMeaning
from earmark.io.tables import FILE_COLUMNS, Table, is_numeric, normalize_column_name
from earmark.utils.text import casefold_label

# Column names are in the form that `normalize_column_name` returns.
TAG_LIST_COLUMNS = {"tags", "labels", "eventlabels", "positivelabels", "classes", "sounds"}
SINGLE_TAG_COLUMNS = {"tag", "eventlabel"}
TAG_COLUMNS = {
    *TAG_LIST_COLUMNS,
    *SINGLE_TAG_COLUMNS,
    *"label primarylabel category class species sound speciesmanualid manualid annotation".split(),
}
DIRECTORY_COLUMNS = {"folder", "subfolder", "foldername", "directory", "subdirectory", "dir"}
SITE_COLUMN_PATTERN = re.compile(r"(site|station|plot|location|recorder)(name|id|code)?|indir")

# The names of one species, in order of preference.
SPECIES_NAME_COLUMNS = (
    "speciesname commonname englishname vernacularname speciescode ebirdcode scientificname "
    "sciname latinname"
).split()

_TAG_NOUN = "(labels?|tags?|species|sp|sounds?|class)"
_MAIN_TAG_PATTERN = re.compile(
    rf"(main|primary|first|1st){_TAG_NOUN}|{_TAG_NOUN}0?1|annotations"
    r"|(bird|bat|frog|animal)?species(heard|present|detected|identified|observed|recorded)?"
)
_FURTHER_TAG_PATTERN = re.compile(
    rf"(secondary|second|third|2nd|3rd|other|additional|background|extra){_TAG_NOUN}\d*"
    rf"|{_TAG_NOUN}\d+|also(heard)?"
)
_TAG_NAME_PATTERN = re.compile(
    r"(species)?(common|scientific|sci|english|latin|vernacular)name"
    r"|(species|taxon|class|label|category)name|taxon|speciescode|(species)?ebirdcode"
)
_CODE_PATTERN = r"(species|alpha|taxon|class|label|category)(id|code|index|idx)"
_TAG_CODE_PATTERN = re.compile(
    rf"{_CODE_PATTERN}|(species|taxon|class|label|category)number|target|family|genus"
)
_SOUND_TYPE_PATTERN = r"(call|song|sound|signal|event|vocali[sz]ation)types?"
# These are the labels only in a table that has no other candidate.
_FALLBACK_TAG_PATTERN = re.compile(
    rf"{_CODE_PATTERN}|{_SOUND_TYPE_PATTERN}|(animal|bird|event|keyword)s?|taxa|specieslist"
    r"|(scene|sound|audio|class|species|event)(label|class|category|event)s?"
)
_PRESENCE_PATTERN = re.compile(
    r"(is)?(pr[eé]sent|pr[eé]sence|detected|heard)|presenceabsence|presentabsent|pa"
    r"|presente|presencia|presença|presenza|präsenz|anwesend|vorhanden|aanwezig"
)
_COUNT_PATTERN = re.compile(
    r"(individual|call|bird)?counts?|abundance|individuals|detections"
    r"|(n|no|num|number)(of)?(individuals|detections|calls|birds|animals)"
    r"|anzahl|aantal|antal|effectif|cantidad"
)
# A verdict's name may have a prefix, and a suffix with its notation: "call correct (y/n)".
_VERDICT_TEMPLATE = r"(is|was|species|call|sound|manual(ly)?)?({})(yn|yesno|01|10)?"
ACCEPTANCE_PATTERN = re.compile(
    _VERDICT_TEMPLATE.format("present|correct|valid|accepted|truepositive|verdict")
)
DENIAL_PATTERN = re.compile(
    _VERDICT_TEMPLATE.format("absent|absence|rejected|incorrect|falsepositive")
)
REVIEW_PATTERN = re.compile(
    r".*(verif(y|ied|ication)|validat(ed|ion)|confirm(ed|ation)?|approved|reviewed)"
    r"(yn|yesno|01|status|result)?|(review)?(status|decision)|checked|keep|include|ok"
)
_SCORE_PATTERN = re.compile(
    r".*(confidence|certainty|score|probability)|(row)?(total|sum)|(species)?richness"
    r"|(n|no|num|total|numberof)species|speciescount"
)

# A name has the role of its last word, so "recording date" is metadata and "Date palm" is not.
_METADATA_WORDS = set(
    """note notes comment comments remark remarks description title date day month year time
    timestamp datetime hour season start end stop onset offset duration length site station plot
    location locality country region habitat latitude longitude lat lon lng elevation altitude
    observer annotator recordist author reviewer user recorder device microphone deployment project
    dataset source license licence url link id uuid index row unnamed fold split subset channel
    channels rate samplerate gain format size quality rating weather temperature temp humidity sex
    age file filename filesize path found minute week distance height depth speed direction phase
    level cloud cover pressure transect point visit survey session replicate area county province
    salience identifier datasetid siteid deviceid snr frequency freq behaviour behavior stage
    initials version night listener sr""".split()
)
_RECORDING_PROPERTY_WORDS = {"playback", "clipped", "clipping", "stereo", "mono"}
_ATTRIBUTE_WORDS = set(
    "beaufort rain raining precipitation wind windy snow fog moon noise overlap individual".split()
)
_UNIT_WORDS = set("s sec secs seconds ms min hz khz db m mm km c utc in name code".split())
# After one of `_METADATA_WORDS`, these are metadata too: "age class", "recorder no."
_QUALIFIER_WORDS = set("type class category group model no nr number".split())
_TAG_WORDS = set(
    """tag tags label labels species spp genus taxon taxa class classes category categories
    annotation annotations also other others secondary background bird birds animal animals sound
    sounds identification additional extra""".split()
)
# A 0/1 column with one of these words describes the recording or its review, and not a sound.
_FLAG_WORDS = set(
    """is has was seen used use usable keep include included exclude excluded skip checked check
    verified validated valid reviewed confirmed approved labelled labeled annotated listened done
    complete completed processed ok good bad flag flagged status sure unsure certain uncertain test
    testing val validation training holdout corrupt duplicate public active""".split()
)


class ColumnRole(Enum):
    FILE = auto()  # a file's name or its directory
    TAGS = auto()
    FURTHER_TAGS = auto()  # such as "other species"
    TAG_NAME = auto()  # such as "scientific name": the tags, or another name for them
    TAG_CODE = auto()  # such as "class id": derived from the tags
    POSSIBLE_TAGS = auto()  # such as "species heard"
    PRESENCE = auto()
    COUNT = auto()
    VERDICT = auto()  # such as "rejected"
    FLAG = auto()  # such as "checked"
    SCORE = auto()  # such as "confidence" or "total": never a tag, but 0 may mean absent
    ATTRIBUTE = auto()  # such as "rain" or "call type": describes a species' row, or is a tag
    METADATA = auto()
    UNKNOWN = auto()


_ROLES_BY_PATTERN = {
    _MAIN_TAG_PATTERN: ColumnRole.TAGS,
    _FURTHER_TAG_PATTERN: ColumnRole.FURTHER_TAGS,
    _TAG_NAME_PATTERN: ColumnRole.TAG_NAME,
    _TAG_CODE_PATTERN: ColumnRole.TAG_CODE,
    _PRESENCE_PATTERN: ColumnRole.PRESENCE,
    _COUNT_PATTERN: ColumnRole.COUNT,
    ACCEPTANCE_PATTERN: ColumnRole.VERDICT,
    DENIAL_PATTERN: ColumnRole.VERDICT,
    _SCORE_PATTERN: ColumnRole.SCORE,
    re.compile(f"{_SOUND_TYPE_PATTERN}|(species|taxon)group"): ColumnRole.ATTRIBUTE,
}


def classify_column(name: str) -> ColumnRole:
    """Return the role of the column `name`."""
    key = normalize_column_name(name)
    if key in FILE_COLUMNS or key in DIRECTORY_COLUMNS:
        return ColumnRole.FILE
    if key in TAG_COLUMNS:
        return ColumnRole.TAGS
    for pattern, role in _ROLES_BY_PATTERN.items():
        if pattern.fullmatch(key):
            return role
    words = re.findall(r"[^\W\d_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    if len(words) == 2 and words[0] in _METADATA_WORDS and words[1] in _QUALIFIER_WORDS:
        return ColumnRole.METADATA
    last_word = next((word for word in reversed(words) if word not in _UNIT_WORDS), "")
    has_tag_word = not _TAG_WORDS.isdisjoint(words)
    if "".join(words).endswith("edby"):  # such as "checked by"
        return ColumnRole.METADATA
    if last_word in _METADATA_WORDS and not (has_tag_word and last_word in ("id", "found")):
        return ColumnRole.METADATA
    if not (has_tag_word or _RECORDING_PROPERTY_WORDS.isdisjoint(words)):
        return ColumnRole.METADATA
    if not _FLAG_WORDS.isdisjoint(words):
        return ColumnRole.FLAG
    if last_word in _ATTRIBUTE_WORDS:
        return ColumnRole.ATTRIBUTE
    return ColumnRole.POSSIBLE_TAGS if has_tag_word else ColumnRole.UNKNOWN


def is_species_column(name: str) -> bool:
    key = normalize_column_name(name)
    return "species" in key or key in SPECIES_NAME_COLUMNS


def get_comma_meaning(name: str) -> CommaMeaning:
    """Return what a comma and a space mean in the column of labels `name`."""
    key = normalize_column_name(name)
    if key in SINGLE_TAG_COLUMNS:
        return CommaMeaning.PART_OF_NAME
    is_list = key.endswith((*TAG_LIST_COLUMNS, "keywords", "birds", "animals", "events", "list"))
    return CommaMeaning.SEPARATOR if is_list else CommaMeaning.UNKNOWN


def find_label_candidates(table: Table, columns: Sequence[int]) -> list[int]:
    """Return those of `columns` whose names most certainly denote labels.

    A name such as "call type" qualifies only if no other column has text of unknown meaning.
    """
    keys = {column: normalize_column_name(table.header[column]) for column in columns}
    roles = {column: classify_column(table.header[column]) for column in columns}
    if candidates := [i for i in columns if roles[i] is ColumnRole.TAGS]:
        return candidates
    if candidates := [i for i in columns if roles[i] is ColumnRole.TAG_NAME]:
        filled_columns = filter(table.has_values, candidates)
        names = {i: re.sub("^species(?!code|name)", "", keys[i]) for i in filled_columns}
        if names and set(names.values()) <= set(SPECIES_NAME_COLUMNS):
            return [min(names, key=lambda i: SPECIES_NAME_COLUMNS.index(names[i]))]
        return candidates
    candidates = [i for i in columns if _FALLBACK_TAG_PATTERN.fullmatch(keys[i])]
    has_other_text = any(
        roles[column] in (ColumnRole.UNKNOWN, ColumnRole.POSSIBLE_TAGS, ColumnRole.FURTHER_TAGS)
        and not all(map(is_numeric, filter(None, table.get_column(column))))
        for column in columns
        if column not in candidates
    )
    return [] if has_other_text else candidates


def is_derived_column(table: Table, column: int, label_column: int) -> bool:
    """Return whether the name or code in `column` only restates the label in `label_column`."""
    labels = table.get_column(label_column)
    name = table.header[column]
    if normalize_column_name(name) == "genus" and any(re.fullmatch("[a-z]+", t) for t in labels):
        return False  # the label may be only an epithet
    pairs = set(zip(map(casefold_label, labels), table.get_column(column), strict=True))
    texts_by_label = dict(pairs)
    has_unlabelled_name = classify_column(name) is ColumnRole.TAG_NAME and texts_by_label.get("")
    return len(texts_by_label) == len(pairs) and not has_unlabelled_name

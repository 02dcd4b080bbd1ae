import pytest

from earmark import EarmarkError

BLACKBIRD, TIT, NUTHATCH = "Turdus merula", "Parus major", "Sitta europaea"
WARBLER_TABLE = (
    "Recording_ID,Genus,Specific_epithet,English_name,Other_species,Other_species1,Bird_seen,"
    "Playback_used,sound.files\n"
    "7,Turdus,merula,Blackbird,Parus major,Sitta europaea,yes,no,Turdus-merula-7.mp3\n"
    "8,Parus,major,Great Tit,NA,NA,no,yes,Parus-major-8.mp3\n"
)
WARBLER_NAMES = ["Turdus-merula-7.mp3", "Parus-major-8.mp3"]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        pytest.param(WARBLER_TABLE, WARBLER_NAMES, id="warbleR"),
        pytest.param(
            WARBLER_TABLE.replace("sound.files", "Url"), WARBLER_NAMES, id="warbleR by ID"
        ),
        pytest.param(
            "id,gen,sp,ssp,en,file,file-name,also,bird-seen,playback-used\n"
            "7,Turdus,merula,,Blackbird,//x/7/download,song.mp3,"
            "\"['Parus major', 'Sitta europaea']\",yes,no\n"
            "8,Parus,major,newtoni,Great Tit,//x/8/download,call.mp3,[''],no,no\n"
            "9,Mystery,mystery,,Identity unknown,//x/9/download,what.mp3,[''],no,no\n",
            ["XC7 - Blackbird - Turdus merula.mp3", "8.mp3", "XC9.mp3"],
            id="xeno-canto API",
        ),
        pytest.param(
            "Common name,Scientific name,Songtype,Back_latin,Catalogue number\n"
            'Blackbird,Turdus merula,song,"Parus major, Sitta europaea",7\n'
            "Great Tit,Parus major,call,,8\n",
            ["XC7.wav", "XC8-garden.mp3"],
            id="xeno-canto website",
        ),
        pytest.param(
            "filename,species,also,type\n"
            "XC7.mp3,Turdus merula,\"['Parus major', 'Sitta europaea']\",song\n"
            "XC8.mp3,Parus major,[''],song\n",
            ["XC7.mp3", "XC8.mp3"],
            id="species and also",
        ),
        pytest.param(
            "ML Catalog Number,Format,Common Name,Scientific Name,Background Species,Playback,"
            "Captive,Parent Species,Taxon Category\n"
            "7,Audio,Blackbird,Turdus merula,Parus major|Sitta europaea,true,false,,Species\n"
            "8,Audio,Great Tit,Parus major [major Group],,false,false,Parus major,Group\n"
            "9,Audio,thrush sp.,Turdus sp.,,false,false,,Spuh\n",
            ["ML7.wav", "8.mp3", "9.mp3"],
            id="Macaulay Library",
        ),
        pytest.param(
            "gbifID\tclass\tgenus\tspecificEpithet\tspecies\tscientificName\toccurrenceStatus\t"
            "catalogNumber\tassociatedTaxa\n"
            "51\tAves\tTurdus\tmerula\tTurdus merula\tTurdus merula Linnaeus, 1758\tPRESENT\tXC7\t"
            "has background sounds: Parus major|Sitta europaea\n"
            "52\tAves\tParus\tmajor\tParus major\tParus major newtoni Prazak, 1894\tPRESENT\t\t"
            "eats: Fagus sylvatica\n"
            "53\tAves\tTurdus\t\t\tTurdus Linnaeus, 1758\tPRESENT\tXC9\t\n",
            ["XC7.mp3", "52.mp3", "XC9.mp3"],
            id="GBIF",
        ),
    ],
)
def test_archive_export_gives_main_and_background_species(read_tags, text, names):
    assert read_tags(text, names) == {names[0]: {BLACKBIRD, TIT, NUTHATCH}, names[1]: {TIT}}


def test_inaturalist_rows_match_files_by_sound_url(read_tags):
    text = (
        "id,sound_url,tag_list,captive_cultivated,species_guess,scientific_name,common_name\n"
        "1,https://example.org/sounds/2.m4a?171,garden,false,tit,Turdus merula,Blackbird\n"
        "2,,,false,tit,Parus major,Great Tit\n"
        "3,https://example.org/sounds/4.wav?172,,false,bird,Aves,Birds\n"
    )
    assert read_tags(text, ["2.m4a", "4.wav"]) == {"2.m4a": {BLACKBIRD}}


def test_absent_occurrence_has_no_tags(read_tags):
    text = (
        "occurrenceID,scientificName,occurrenceStatus,associatedMedia\n"
        "1,Parus major,present,https://example.org/a.wav | https://example.org/b.wav\n"
        "2,Parus major,absent,https://example.org/c.wav\n"
    )
    assert read_tags(text) == {"a.wav": {TIT}, "b.wav": {TIT}, "c.wav": set()}


def test_soundscape_is_tagged_with_its_background_species_only(read_tags):
    text = "id,gen,sp,also\n7,Sonus,naturalis,['Parus major']\n8,Sonus,naturalis,[]\n"
    assert read_tags(text, ["XC7.mp3", "XC8.mp3"]) == {"XC7.mp3": {TIT}}


def test_background_species_with_common_name_is_rejected(read_tags):
    with pytest.raises(EarmarkError, match=r'row 2: .*"Great Tit".*tag_column'):
        read_tags("id,gen,sp,also\n7,Turdus,merula,Great Tit\n", ["XC7.mp3"])


def test_column_of_tags_added_to_known_format_is_rejected_until_resolved(read_tags):
    text = "id,gen,sp,en,label\n7,Turdus,merula,Blackbird,alarm\n"
    with pytest.raises(EarmarkError, match='"label" is not part of a xeno-canto export'):
        read_tags(text, ["XC7.mp3"])
    assert read_tags(text, ["XC7.mp3"], ignore_column="label") == {"XC7.mp3": {BLACKBIRD}}
    assert read_tags(text, ["XC7.mp3"], tag_column=["en", "label"]) == {
        "XC7.mp3": {"Blackbird", "alarm"}
    }

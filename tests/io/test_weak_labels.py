import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from earmark import EarmarkError
from earmark.datasets.loading import load_bags

EXPECTED_TAGS = {"a.wav": {"cat", "dog"}, "b.wav": {"dog"}, "site/c.wav": set()}
SPECIAL_TAGS = ["None", "007", "=1+1", "<b>", "../x", "鳥", "Cetti's warbler", "é"]


def load_tags_for_files(directory, table_path, filenames):
    """Create empty recordings named `filenames`, and return their tags from `table_path`."""
    for filename in filenames:
        (directory / filename).parent.mkdir(exist_ok=True, parents=True)
        (directory / filename).touch()
    return {bag.recording.name: bag.tags for bag in load_bags(directory, table_path)}


@pytest.mark.parametrize(
    "text",
    [
        "filename\tevent_labels\na.wav\tcat,dog\nb.wav\tdog\nsite/c.wav\n",
        'filename,tags\na.wav,"cat, dog"\nb.wav,dog\nsite/c.wav,\n',
        "filename,tags\na.wav,cat,dog\nb.wav,dog\nsite/c.wav\n",
        "filename,tags\na.wav,cat;dog\nb.wav,dog\nsite/c.wav,",
        "file,label\na.wav,cat\na.wav,dog\nb.wav,dog\nsite/c.wav,\n",
        "filename,cat,dog\na.wav,1,1\nb.wav,0,1\nsite/c.wav,0,0\n",
        "filename,cat,dog\na.wav,x,TRUE\nb.wav,,1.0\nsite/c.wav,FALSE,\n",
        "filename,cat,dog,notes\na.wav,1,1,loud\nb.wav,0,1,\nsite/c.wav,0,0,wind\n",
        "filename,cat,dog\na.wav,Y,Y\nb.wav,N,Y\nsite/c.wav,N,N\n",
        "filename,tag 1,tag 2\na.wav,cat,dog\nb.wav,dog,\nsite/c.wav,,\n",
        "\ufeffMay survey;\r\n;\r\n File name ; Tags \r\na.wav ; cat,Dog\r\n\r\n"
        "b.wav;dog \r\nb.wav;dog\r\nsite\\c.wav;\r\n",
        "a.wav,cat;dog\nb.wav,dog\nsite/c.wav,\n",
        "filename\tonset\toffset\tevent_label\na.wav\t0\t1\tcat\na.wav\t2\t3\tdog\n"
        "b.wav\t0\t1\tdog\nsite/c.wav\t\t\t\n",
        "file,species,present\na.wav,cat,1\na.wav,dog,1\nb.wav,cat,0\nb.wav,dog,1\nsite/c.wav,dog,0\n",
        "file,species,other species\na.wav,cat,dog\nb.wav,,dog\nsite/c.wav,,\n",
        "Clip,Sounds\nA.WAV,cat|dog\nb,dog\nc.wav,\n",
        "tags,path,notes\ncat;dog,D:\\audio\\a.wav,loud\ndog,./b.wav,\n,audio/site/c.wav,\n",
        "primary_label,secondary_labels,filename\ncat,['dog'],a.wav\ndog,[],b.wav\n,[],site/c.wav\n",
    ],
)
def test_all_layouts_give_same_tags(load_tags, text):
    assert load_tags(text) == EXPECTED_TAGS


@given(
    st.lists(st.sets(st.sampled_from(SPECIAL_TAGS)), min_size=3, max_size=3),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_tags_are_read_verbatim(load_tags, tag_sets, delimiter, quoting):
    expected = dict(zip(EXPECTED_TAGS, tag_sets, strict=True))
    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter=delimiter, quoting=quoting)
    writer.writerow(("filename", "tags"))
    writer.writerows((filename, ",".join(tags)) for filename, tags in expected.items())
    assert load_tags(buffer.getvalue()) == expected


def test_tag_may_contain_comma(load_tags):
    expected = {"a.wav": {"Chewing, mastication", "dog"}}
    assert load_tags('file,tag\na.wav,"Chewing, mastication"\na.wav,dog\n') == expected
    assert load_tags('file\ttags\na.wav\tdog,"Chewing, mastication"\n') == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("filename,species,class\na.wav,robin,bird\n", "Specify .*tag[_-]column"),
        ("filename,category,cat,dog\na.wav,dawn,1,0\nb.wav,dusk,0,1\n", "Specify .*tag[_-]column"),
        ("Take,tags\na.wav,cat\n", "specify .*file[_-]column"),
        ("filename,What I heard\na.wav,cat\n", '"What I heard" .* Specify .*tag[_-]column'),
        ("filename,cat\na.wav,2\nb.wav,3\n", "Specify .*tag[_-]column"),
        ("filename,cat,dog\na.wav,1,2\nb.wav,0,1\n", 'row 2: "2" in column "dog"'),
        ("filename,tags,notes\na.wav,cat,dog,loud\n", "row 2: more cells"),
    ],
)
def test_ambiguous_table_raises_error_with_cause(load_tags, text, message):
    with pytest.raises(EarmarkError, match=message):
        load_tags(text)


def test_unrelated_columns_are_not_read_as_tags(load_tags):
    assert load_tags("filename,tags,notes\na.wav,,windy\n") == {"a.wav": set()}
    assert load_tags("filename,dog,sound\na.wav,1,0\n") == {"a.wav": {"dog"}}


def test_options_select_file_and_tag_columns(load_tags):
    text = "copy,original,species,class\nb.wav,a.wav,robin,bird\n"
    assert load_tags(text, file_column="original", tag_column="class") == {"a.wav": {"bird"}}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "# Segments csv created Sun Mar  5 10:54:31 2017\n"
            "# num_ytids=3, num_segs=3, num_unique_labels=3, num_positive_labels=4\n"
            "# YTID, start_seconds, end_seconds, positive_labels\n"
            '--aaaaaaaaa, 30.000, 40.000, "/m/09x0r,/t/dd00088"\n'
            'Ybbbbbbbbbb, 0.000, 10.000, "/m/012xff"\n'
            'c_c_c_c_c_c, 0.000, 10.000, "/m/09x0r"\n',
            {
                "Y--aaaaaaaaa_30.000_40.000.wav": {"/m/09x0r", "/t/dd00088"},
                "Ybbbbbbbbbb.flac": {"/m/012xff"},
                "A title [c_c_c_c_c_c].m4a": {"/m/09x0r"},
            },
        ),
        (
            "missing_0.000_9.000.wav\t0.000\t9.000\tBus\n"
            "-aaaaaaaaaa_60.000_70.000.wav\t60.000\t70.000\tAir horn, truck horn\n",
            {"Y-aaaaaaaaaa_60.000_70.000.wav": {"Air horn, truck horn"}},
        ),
        (
            "filename,fold,target,category,esc10\n1-1-A-0.wav,1,0,dog,True\n",
            {"1-1-A-0.wav": {"dog"}},
        ),
        (
            'fname,labels,mids,split\n64,"Bell,Music","/m/1,/m/2",val\n',
            {"64.wav": {"Bell", "Music"}},
        ),
    ],
    ids=["AudioSet", "DCASE 2017", "ESC-50", "FSD50K"],
)
def test_public_dataset_layouts_need_no_options(tmp_path, text, expected):
    (table_path := tmp_path / "tags.csv").write_text(text)
    assert load_tags_for_files(tmp_path / "audio", table_path, expected) == expected


@pytest.mark.parametrize(
    ("table_name", "filename", "expected"),
    [
        ("birdclef.csv", "afrsil1/XC175522.ogg", {"afrsil1", "houspa", "redava", "zebdov"}),
        ("dcase2017-weak.csv", "Y-E0shPRxAbo_30.000_40.000.wav", {"Train horn"}),
        ("dcase2018-weak.csv", "YKK227gPpRn4_30.000_40.000.wav", {"Alarm_bell_ringing", "Speech"}),
        ("esc50.csv", "1-010201-A-2.wav", {"grasshopper"}),
        ("fsd50k.csv", "21914.wav", {"Crushing"}),
    ],
)
def test_published_tables_need_no_options(shared_data, tmp_path, table_name, filename, expected):
    table_path = shared_data / "labels" / table_name
    assert load_tags_for_files(tmp_path, table_path, [filename]) == {filename: expected}

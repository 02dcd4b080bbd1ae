"""Tables of events in every format, and a reader that returns plain tuples."""

from earmark.core.recording import Recording
from earmark.datasets.strong_labels import load_strong_labels

RAVEN_HEADER = (
    "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)"
)
DURATION_S = 5


def load_events(path, label_column=None, names=("a.wav", "b.wav", "c.wav"), **options):
    """Return (onset_s, offset_s, label) tuples by name, for recordings of `DURATION_S`."""
    events_by_recording = load_strong_labels(
        [Recording(name, f"/audio/{name}") for name in names],
        path,
        label_column,
        get_time_expansion=lambda recording: 1,
        get_duration_s=lambda recording: DURATION_S,
        **options,
    )
    return {
        recording.name: [(event.onset_s, event.offset_s, event.label) for event in events]
        for recording, events in events_by_recording.items()
    }


def format_raven_table(columns, *rows):
    """Return a table with the extra `columns`. A row is (begin time, end time, *extra cells)."""
    lines = [
        "\t".join(map(str, (index, "Spectrogram 1", 1, begin, end, 100, 8000, *cells)))
        for index, (begin, end, *cells) in enumerate(rows, 1)
    ]
    return "\n".join(["\t".join([RAVEN_HEADER, *columns]), *lines, ""])


# Each of these says that a.wav has a Eurasian Wren from 0 to 3 s.
BIRDNET_TABLES = {
    "1.0-table": (
        "a.BirdNET.selection.table.txt",
        "Selection\tView\tChannel\tBegin Path\tFile Duration (s)\tBegin Time (s)\tEnd Time (s)\t"
        "Low Freq (Hz)\tHigh Freq (Hz)\tSpecies Code\tCommon Name\tConfidence\n"
        "1\tSpectrogram 1\t1\t/x/a.wav\t5.0\t0\t3.0\t0\t15000\twinwre4\tEurasian Wren\t0.8\n",
    ),
    "2-table": (
        "a.BirdNET.selection.table.txt",
        format_raven_table(
            ["Common Name", "Species Code", "Confidence", "Begin Path", "File Offset (s)"],
            (0, 3, "Eurasian Wren", "winwre4", 0.8, "C:\\x\\a.wav", 0),
        ),
    ),
    "3-table": (
        "BirdNET_SelectionTable.txt",
        "Selection\tBegin Time (s)\tEnd Time (s)\tCommon Name\tScientific Name\tSpecies Code\t"
        "Confidence\tView\tChannel\tFile Offset (s)\tLow Freq (Hz)\tHigh Freq (Hz)\tBegin Path\n"
        "1\t60.1\t63.1\tEurasian Wren\tTroglodytes troglodytes\twinwre4\t0.8\tSpectrogram 1\t"
        "1\t0.0\t0\t15000\t/x/a.wav\n",
    ),
    "1-csv": (
        "a.BirdNET.results.csv",
        "Start (s),End (s),Scientific name,Common name,Confidence\n"
        "0,3.0,Troglodytes troglodytes,Eurasian Wren,0.8\n",
    ),
    "2-csv": (
        "BirdNET_CombinedTable.csv",
        "Start (s),End (s),Scientific name,Common name,Confidence,File,lat,species_list\n"
        "0,3.0,Troglodytes troglodytes,Eurasian Wren,0.8,/x/a.wav,-1,list.txt\n",
    ),
    "1-r": (
        "a.BirdNET.results.r.csv",
        "filepath,start,end,scientific_name,common_name,confidence,lat,lon,week,overlap,"
        "sensitivity,min_conf,species_list,model\n"
        "/x/a.wav,0,3.0,Troglodytes troglodytes,Eurasian Wren,0.8,-1,-1,-1,0,1.0,0.1,None,m.tflite",
    ),
    "2-audacity": (
        "a.BirdNET.results.txt",
        "0.0\t3.0\tTroglodytes troglodytes, Eurasian Wren\t0.8123\n",
    ),
    "3-audacity": ("a.txt", "0.0\t3.0\tTroglodytes troglodytes_Eurasian Wren\t0.8123\n"),
    "2-kaleidoscope": (
        "a.BirdNET.results.kaleidoscope.csv",
        "INDIR,FOLDER,IN FILE,OFFSET,DURATION,scientific_name,common_name,confidence,lat,lon,week,"
        "overlap,sensitivity\n"
        "/,x,a.wav,0,3.0,Troglodytes troglodytes,Eurasian Wren,0.8,-1,-1,-1,0,1",
    ),
    "3-kaleidoscope": (
        "BirdNET_Kaleidoscope.csv",
        "INDIR,FOLDER,IN FILE,OFFSET,DURATION,TOP1MATCH,TOP1DIST\n"
        "/,x,a.wav,0.0,3.0,Eurasian Wren,0.8\n",
    ),
}

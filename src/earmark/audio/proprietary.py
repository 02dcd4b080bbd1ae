"""Recorders' formats that cannot be decoded, and how to convert them."""

_KALEIDOSCOPE_ADVICE = "convert it to WAV with Wildlife Acoustics' free Kaleidoscope"
_HEADERLESS_PROBLEM = "samples without a header; convert them to WAV, as with Audacity's Raw Data"

PROBLEMS_BY_SUFFIX = {
    ".w4v": f"the compressed W4V format; {_KALEIDOSCOPE_ADVICE}",
    ".wac": f"the compressed WAC format; {_KALEIDOSCOPE_ADVICE}",
    ".sud": "the compressed SUD format; convert it to WAV with SoundTrap Host",
    ".dsg": "the DSG format; convert it to WAV with Loggerhead's DSG2WAV",
    ".zc": "zero-crossing data, which cannot be converted to audio; use full-spectrum WAV files",
    ".raw": _HEADERLESS_PROBLEM,
    ".pcm": _HEADERLESS_PROBLEM,
}

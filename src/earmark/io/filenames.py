"""Names of the files that earmark writes."""

import ntpath
import os
import re
from hashlib import blake2b

RESULTS_DATABASE_FILENAME = "results.sqlite"  # its presence identifies a results directory
INDEX_DATABASE_FILENAME = "index.sqlite"  # in a results directory that is an index
MAX_FILENAME_BYTES = 255
TRUNCATED_FILENAME_BYTES = 200


def append_suffix(name: str, suffix: str) -> str:
    """Return the recording's `name` followed by `suffix`, as a relative path.

    If the last component would exceed `MAX_FILENAME_BYTES`, it is truncated and given a hash.
    """
    directory, separator, filename = name.rpartition("/")
    encoded = os.fsencode(filename)
    if len(encoded) + len(suffix) > MAX_FILENAME_BYTES:
        prefix = encoded[:TRUNCATED_FILENAME_BYTES].decode(errors="ignore")
        filename = f"{prefix}~{blake2b(encoded, digest_size=6).hexdigest()}"
    return directory + separator + filename + suffix


def make_portable_filename(text: str) -> str:
    """Return `text`, percent-encoded so that it is a valid file name stem on every platform.

    Different texts give different names. Windows reserves names such as CON with any extension.
    """

    def encode_match(match: re.Match[str]) -> str:
        return "%" + match[0].encode().hex("%").upper()

    stem = re.sub(r'^[.\s-]|[\0-\37/\\:*?"<>|%]', encode_match, text)
    return re.sub("^.", encode_match, stem) if ntpath.isreserved(f"{stem}.x") else stem


def escape_surrogates(text: str) -> str:
    """Backslash-escape the undecodable bytes of a file name, so that `text` is valid UTF-8."""
    return text.encode(errors="backslashreplace").decode()

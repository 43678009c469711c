"""The headings that mark a column of labels or of ids."""

import re
import unicodedata

# In order of preference.
LABEL_NAMES = (
    *("label", "labels", "class", "target", "y", "class_index", "class_id", "label_id"),
    *("class_name", "category", "ground_truth", "steering_angle", "angle"),
)
ID_NAMES = (
    *("id", "unnamed:_0", "#", "index", "row", "file", "filename", "file_name", "path", "image"),
    *("name", "sha256", "md5"),
)


def fold(name: str) -> str:
    """A column's name, whatever its case and whatever parts its words."""
    if name.isascii() and name.isalnum():  # a table may have a million such names
        return name.lower()
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFC", name).strip().casefold())


def is_id_name(name: str) -> bool:
    return fold(name) in ("", *ID_NAMES) or fold(name).endswith("_id")

"""The text form of a constraint: `name:key=value,key=value`."""

import math
import re

from dxonnx.core.config import did_you_mean
from dxonnx.core.errors import ConfigError


class Spec:
    """A parsed spec. A constraint takes its parameters from it, each with a default."""

    def __init__(self, text: str) -> None:
        self.text = text
        name, _, rest = text.partition(":")
        self.name = name.strip().lower()
        self._given: dict[str, str] = {}
        self._known: list[str] = []
        for part in rest.split(",") if rest.strip() else []:
            key, equals, value = (word.strip() for word in part.partition("="))
            if not (key and equals and value):
                raise self.error(f"expected key=value, not {part!r}")
            if key in self._given:
                raise self.error(f"{key} is given twice")
            self._given[key] = value

    def error(self, cause: str) -> ConfigError:
        return ConfigError(f"constraint {self.text!r}: {cause}")

    def has(self, key: str) -> bool:
        return key in self._given

    def number(self, key: str, default: float, *, below: float = math.inf) -> float:
        """A positive number."""
        text = self._take(key)
        if text is None:
            return float(default)
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not 0 < value < below:
            limit = f" below {below:g}" if below < math.inf else ""
            raise self.error(f"{key} must be a positive number{limit}, not {text!r}")
        return value

    def whole(self, key: str, default: int, *, most: int = 10**9) -> int:
        """A positive whole number."""
        text = self._take(key)
        if text is None:
            return default
        if not re.fullmatch(r"[0-9]{1,12}", text) or not 0 < int(text) <= most:
            raise self.error(f"{key} must be a whole number from 1 to {most:,}, not {text!r}")
        return int(text)

    def pair(self, key: str) -> tuple[int, int] | None:
        """Rows and columns, written `10x20`."""
        text = self._take(key)
        if text is None:
            return None
        match = re.fullmatch(r"([0-9]{1,9})\s*[xX×]\s*([0-9]{1,9})", text)
        if not match:
            raise self.error(f"{key} must be rows x columns, such as {key}=10x10, not {text!r}")
        return int(match[1]), int(match[2])

    def rectangle(self, key: str, image: tuple[int, ...], share: float) -> tuple[int, int]:
        """A height and width that fit the image; by default, `share` of each of its sides."""
        height, width = self.pair(key) or (max(1, round(side * share)) for side in image[:2])
        if not (0 < height <= image[0] and 0 < width <= image[1]):
            raise self.error(
                f"{key} must be from 1x1 to the seeds' {image[0]}x{image[1]}, not {height}x{width}"
            )
        return height, width

    def refuse_unknown_keys(self) -> None:
        for key in self._given:
            if key not in self._known:
                raise self.error(
                    f"{self.name} takes {' and '.join(self._known)}, not {key!r}."
                    + did_you_mean(key, self._known)
                )

    def _take(self, key: str) -> str | None:
        self._known.append(key)
        return self._given.get(key)

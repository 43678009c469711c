"""Tables whose entries are imported on first use, since a short command's time goes to imports."""

from collections.abc import Callable, Iterator, Mapping, MutableMapping
from pkgutil import resolve_name
from typing import Any, TypeVar

T = TypeVar("T")


class Registry(MutableMapping[str, T]):
    """Each of the `places` is "module:name". An entry that is assigned later is kept as it is."""

    def __init__(
        self, places: Mapping[str, str], load: Callable[[str], Any] = resolve_name
    ) -> None:
        self._places, self._load = dict(places), load
        self._loaded: dict[str, T] = {}

    def loaded_first(self) -> Iterator[T]:
        """For a search among the entries: what it wants is most likely in use already."""
        return (self[name] for name in sorted(self, key=lambda name: name not in self._loaded))

    def __getitem__(self, name: str) -> T:
        if name not in self._loaded:
            self._loaded[name] = self._load(self._places[name])
        return self._loaded[name]

    def __setitem__(self, name: str, entry: T) -> None:
        self._places.setdefault(name, "")
        self._loaded[name] = entry

    def __delitem__(self, name: str) -> None:
        del self._places[name]
        self._loaded.pop(name, None)

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

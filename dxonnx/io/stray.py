"""The files in a folder or an archive that its owner never put there."""


def is_stray(name: str) -> bool:
    """Whether a path is one that an operating system or a notebook left behind."""
    return any(part.startswith(".") or part in ("__MACOSX", "@eaDir") for part in name.split("/"))

"""Workers on a Ray cluster. Ray is optional, so only `relay` and `sizing` import without it."""

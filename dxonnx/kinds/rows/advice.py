"""What to tell a user whose model has its columns in another order."""

from dxonnx.core.config.toml_text import toml_value

_SPELT_OUT = 20  # classes, up to which a message gives a whole class_map


def order_advice(meaning: dict[int, int], is_whole: bool = False, head: str | None = None) -> str:
    """`meaning` says which class each of a model's is. If it `is_whole`, it has them all.

    A class_map applies to every head of a model, so one `head` of several must be chosen first.
    """
    moved = [f"its {each} is {to}" for each, to in meaning.items() if each != to]
    shown = ", ".join([*moved[:4], "..."] if len(moved) > 4 else moved)
    values = f" = {list(meaning.values())}" if is_whole and len(meaning) <= _SPELT_OUT else ""
    fix = f"set class_map{values} in its entry"
    if head is not None:
        fix += f", and output = {toml_value(head)} in every entry"
    return f"Its classes seem to be in another order ({shown}); {fix}."

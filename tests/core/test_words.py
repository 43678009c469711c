import pytest

from dxonnx.core.words import measured


@pytest.mark.parametrize(
    ("size", "unit", "shown"),
    [
        (1.0, "columns", "1 column"),
        (1.00001, "grey levels of noise", "1 grey level of noise"),
        (1, "in contrast", "1 in contrast"),
        (1.5, "columns", "1.5 columns"),
        (12544, "pixels", "12,544 pixels"),
    ],
)
def test_a_unit_agrees_with_its_number(size, unit, shown):
    assert measured(size, unit) == shown

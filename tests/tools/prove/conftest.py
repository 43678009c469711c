import pytest

from dxonnx.tools.prove import circuit


@pytest.fixture(autouse=True)
def narrow_circuits(monkeypatch):
    """Every sparse product costs as much as the limit on variables, which these are far below."""
    monkeypatch.setattr(circuit, "MOST_VARIABLES", 2**12)

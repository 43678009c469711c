import os
import tempfile

import pytest
from jinja2 import DictLoader, Environment

from dxonnx.report.compiled import template_cache


@pytest.fixture
def render(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def rendered(escapes=True):
        (settings := tmp_path / "settings.py").write_text(f"autoescape={escapes}")
        loader, cache = DictLoader({"page": "{{ x }}"}), template_cache(settings)
        environment = Environment(loader=loader, bytecode_cache=cache, autoescape=escapes)
        return environment.get_template("page").render(x="<")

    return rendered


def test_other_settings_get_other_code(render):
    assert [render(False), render(True), render(False)] == ["<", "&lt;", "<"]


def test_a_damaged_cache_is_made_again(render, tmp_path):
    render()
    (file,) = tmp_path.rglob("dxonnx-*")
    size = file.stat().st_size
    file.write_bytes(file.read_bytes()[:20])
    assert render() == "&lt;"
    assert file.stat().st_size > size / 2


@pytest.mark.skipif(os.name == "nt", reason="there each user has a temporary folder")
def test_a_link_in_the_place_of_the_folder_is_not_followed(render, tmp_path):
    (other := tmp_path / "other").mkdir()
    (tmp_path / f"_jinja2-cache-{os.getuid()}").symlink_to(other)
    assert render() == "&lt;"
    assert not list(other.iterdir())

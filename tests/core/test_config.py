from pathlib import Path

import pytest

from dxonnx.core.config import load_config
from dxonnx.core.errors import ConfigError
from tests.builders import cli

CLEAN = """\
[[models]]
path = "models/a.onnx"
name = "café"
layout = "nhwc"
mean = [0.5]

[[models]]
path = "b.onnx"

[seeds]
path = "seeds.csv"
label_column = "0"
delimiter = "\\t"
limit = 20
"""


def load(tmp_path, content, *models, **flags):
    file = tmp_path / "audit.toml"
    file.write_bytes(content.encode() if isinstance(content, str) else content)
    return load_config(file, models, **flags)


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-16"),
        CLEAN.replace(" = ", "\xa0= "),
        CLEAN.replace('"models/a.onnx"', r"'models\a.onnx'"),
        CLEAN.replace("nhwc", "NHWC").replace("[0.5]", "0.5"),
        CLEAN.replace('"0"', "0").replace("\\t", "tab"),
    ],
    ids=["bom", "utf-16", "nbsp", "backslash", "case", "column"],
)
def test_each_variant_reads_like_the_clean_file(tmp_path, content):
    assert load(tmp_path, content) == load(tmp_path, CLEAN)


def test_a_legacy_encoding_is_refused(tmp_path):
    with pytest.raises(ConfigError, match=r"audit.toml: line 2 is not UTF-8"):
        load(tmp_path, "[seeds]\npath = 'café.csv'\n".encode("cp1252"))


def test_paths_are_relative_to_the_file_and_flags_win(tmp_path):
    flags = {"limit": 5, "offset": None, "labels": Path("labels.txt")}
    config = load(tmp_path, CLEAN, Path("new.onnx"), tmp_path / "models/a.onnx", seeds=flags)
    assert [model.name for model in config.models] == [None, "café"]
    assert (config.seeds.path, config.seeds.limit) == (tmp_path / "seeds.csv", 5)
    assert (config.seeds.labels, config.seeds.label_column) == (Path("labels.txt"), None)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("mean", "maen", r"'maen' in \[\[models\]\] entry 1. Did you mean 'mean'"),
        ('path = "b', 'pth = "b', "entry 2. Did you mean 'path'"),
        ("[seeds]", "[seed]", "Did you mean 'seeds'"),
        ("limit = 20", "divide = 2", r"It belongs under \[\[models\]\]"),
        ('path = "b.onnx"', "", "entry 2 needs the key 'path'"),
        ("20", "-1", r"\[seeds\] limit: should be greater than 0, not -1"),
        ("[0.5]", "[nan]", "mean: should be a finite number"),
        ("nhwc", "hwc", "'nchw', 'nhwc' or 'flat', not 'hwc'"),
        ('"b.onnx"', '""', "`path` must be a path"),
        ('"b.onnx"', '"C:\\Users\\b.onnx"', "Write Windows paths"),
        ('"b.onnx"', "\u201cb.onnx\u201d", "curly quotes"),
        ('"b.onnx"', "b.onnx", 'line 8.*Text needs "quotes"'),
        ("limit = 20", "header = True", "in lower case"),
        ("mean = [0.5]", "resize = [0, 3]", "resize: should be greater than 0, not 0"),
        ("mean = [0.5]", "output_range = [1]", "output_range: has too few values"),
        ("mean = [0.5]", "detector = { colums = [] }", "the detector of .*Did you mean 'columns'"),
        ("mean = [0.5]", "detector = { outputs = 'y' }", "entry 1 needs the key 'columns'"),
        ("20", "20\n[features]\nmax_move = { a = -1 }", "max_move: should be greater than 0"),
    ],
)
def test_a_mistake_is_named_with_its_fix(tmp_path, old, new, message):
    with pytest.raises(ConfigError, match=f"audit.toml: .*{message}"):
        load(tmp_path, CLEAN.replace(old, new))


def test_a_bad_flag_is_named_as_a_flag():
    with pytest.raises(ConfigError, match=r"^--min-margin: should be greater"):
        load_config(search={"min_margin": -1})


def test_a_missing_file(tmp_path):
    with pytest.raises(ConfigError, match=r"gone\.toml: cannot read"):
        load_config(tmp_path / "gone.toml")


@pytest.mark.parametrize("line", ["{} = 1", "[{}]", "x = {{{} = 1}}"])
@pytest.mark.parametrize("part", ["a.", '"#" . ', "'\"'."])
def test_a_very_deep_key_is_refused_before_it_is_parsed(tmp_path, line, part):
    (tmp_path / "deep.toml").write_text(line.format(part * 2000 + "a"))
    with pytest.raises(ConfigError, match="a key is nested too deeply"):
        load_config(tmp_path / "deep.toml")


def test_dots_in_text_and_numbers_are_no_deep_key(tmp_path):
    dots = "a." * 40
    (tmp_path / "dots.toml").write_text(
        f"# {dots}\n[[models]]\npath = '{dots}'\nname = '''\n{dots}'''\nmean = {[0.5] * 40}"
    )
    assert load_config(tmp_path / "dots.toml").models[0].name == dots


@pytest.mark.parametrize("place", ["model", "seeds", "labels", "config"])
def test_a_run_refuses_a_path_that_is_not_utf8(tmp_path, monkeypatch, place):
    monkeypatch.chdir(tmp_path)
    odd = {place: "caf\udce9"}
    if place == "config":
        try:
            Path(odd[place]).mkdir()
        except OSError:
            pytest.skip("this file system takes only UTF-8 names")
        Path(odd[place], "c.toml").write_text(CLEAN, "utf-8")
        arguments = ["--config", Path(odd[place], "c.toml")]
    else:
        arguments = ["a.onnx", odd.get("model", "b.onnx"), "--seeds", odd.get("seeds", "s.npy")]
        arguments += ["--labels", odd.get("labels", "y.npy")]
    result = cli("run", *arguments, "--out", "out")
    assert result.exit_code == 2
    assert "this path is not valid UTF-8" in result.stderr
    assert not Path("out").exists()


def test_keywords_and_positions_may_be_spelt_as_people_do(tmp_path):
    entry = "[[models]]\npath = 'a.onnx'\nletterbox = 'Center'\ndetector = "
    boxes = "{ outputs = 'y', columns = ['score'], units = 'normalized' }"
    rest = "[seeds]\nfit = 'Pad'\n[features]\none_hot = [[2, 3]]"
    config = load(tmp_path, f"{entry}'YOLOv8'\n{entry}{boxes}\n{rest}")
    first, second = config.models
    assert (first.letterbox, first.detector) == ("centre", "yolov8")
    assert (second.detector.units, config.seeds.fit) == ("normalised", "pad")
    assert config.features.one_hot == (("2", "3"),)

"""Tables with text, gaps and named inputs, in every format, and the rules that their rows show."""

import json
import sys
import zipfile
from dataclasses import replace

import numpy as np
import pytest

from dxonnx.api.memory import SEEDS
from dxonnx.core.config import Config, FeaturesConfig, ModelConfig, SeedsConfig
from dxonnx.core.errors import ConfigError, SeedError
from dxonnx.core.layout import InputSpec
from dxonnx.inputs.base.hint import seed_hint
from dxonnx.inputs.registry import make_constraint, make_constraints, make_domain, make_encoder
from dxonnx.inputs.sources import open_seeds
from dxonnx.inputs.table.space import TableSpace
from tests.inputs import loans
from tests.inputs.support import opened, values

TEXT = "job,net pay,owner,label\nnone,10.5,TRUE,1\nclerk,NA,FALSE,0\nn/a,7.25,,1\nclerk,,TRUE,0\n"
COLUMNS = {
    "job": ["none", "clerk", None, "clerk"],
    "net pay": [10.5, None, 7.25, None],
    "owner": [True, False, None, True],
    "label": [1, 0, 1, 0],
}
NAMED = [
    InputSpec("job", (None, 1), np.dtype(object)),
    InputSpec("net_pay", (None, 1), np.dtype("f4")),
    InputSpec("owner", (None,), np.dtype("f8")),
]


def flat(width):
    return [InputSpec("X", (None, width), np.dtype("f4"))]


def fed(path, inputs, **keys):
    """The seeds in `path`, and what a model with these inputs gets from them."""
    config = ModelConfig(path="model.onnx", **keys)
    hint = replace(seed_hint([(config, inputs[0])]), models=((config, tuple(inputs)),))
    seeds = open_seeds(SeedsConfig(path=path), hint)
    return seeds, make_encoder(config, inputs, seeds.space)(values(seeds))


def as_text(folder, text=TEXT):
    (folder / "seeds.csv").write_text(text, encoding="utf-8")
    return folder / "seeds.csv"


def as_workbook(folder, columns=COLUMNS, names="s"):
    pytest.importorskip("python_calamine")

    def cell(value):
        if value is None:
            return "<c/>"
        if value == "#DIV/0!":
            return f'<c t="e"><v>{value}</v></c>'
        if isinstance(value, str):
            return f'<c t="inlineStr"><is><t>{value}</t></is></c>'
        return f'<c t="{"b" if isinstance(value, bool) else "n"}"><v>{value + 0}</v></c>'

    rows = [["Applicants"], list(columns), *zip(*columns.values(), strict=True)]
    cells = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
    office = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"

    def link(kind, target):
        one = f'<Relationship Id="a" Type="{office}/{kind}" Target="{target}"/>'
        return f"<Relationships>{one}</Relationships>"

    sheet = "".join(f'<sheet name="{name}" sheetId="1" r:id="a"/>' for name in names)
    with zipfile.ZipFile(folder / "seeds.xlsx", "w") as book:
        book.writestr("_rels/.rels", link("officeDocument", "xl/workbook.xml"))
        book.writestr("xl/_rels/workbook.xml.rels", link("worksheet", "worksheets/s.xml"))
        book.writestr(
            "xl/workbook.xml", f'<workbook xmlns:r="{office}"><sheets>{sheet}</sheets></workbook>'
        )
        book.writestr(
            "xl/worksheets/s.xml", f"<worksheet><sheetData>{cells}</sheetData></worksheet>"
        )
    return folder / "seeds.xlsx"


def saved(folder, value):
    content = next(filter(None, (saver(value) for saver in SEEDS.savers)))
    with (folder / f"seeds{content.suffix}").open("wb") as file:
        content.write(file)
    return folder / f"seeds{content.suffix}"


FORMS = {
    "csv": as_text,
    "workbook": as_workbook,
    "dict": lambda folder: saved(folder, COLUMNS),
    "parquet": lambda folder: saved(folder, pytest.importorskip("pyarrow").table(COLUMNS)),
    "pandas": lambda folder: saved(folder, pytest.importorskip("pandas").DataFrame(COLUMNS)),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_column_feeds_its_input_in_its_own_type(tmp_path, form):
    seeds, inputs = fed(FORMS[form](tmp_path), NAMED)
    assert inputs["job"].tolist() == [["none"], ["clerk"], [""], ["clerk"]]
    pay = np.array([[10.5], [np.nan], [7.25], [np.nan]], "f4")
    np.testing.assert_array_equal(inputs["net_pay"], pay, strict=True)
    np.testing.assert_array_equal(inputs["owner"], np.array([1, 0, np.nan, 1]), strict=True)
    assert seeds.labels.tolist() == ["1", "0", "1", "0"]
    space = TableSpace.from_json(seeds.space.to_json())
    assert (space.gaps, space.booleans, space.decimals[1]) == ((0, 1, 2), (2,), 2)
    for row in values(seeds):
        (tmp_path / "row.json").write_bytes(space.files.save(row))
        np.testing.assert_array_equal(space.files.load(tmp_path / "row.json"), row)


@pytest.mark.parametrize("form", ["parquet", "workbook"])
def test_a_damaged_file_gets_a_message(tmp_path, form):
    path = FORMS[form](tmp_path)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(SeedError, match=f"{path.name}: cannot be"):
        fed(path, NAMED)


def test_a_workbook_needs_the_extra(tmp_path, monkeypatch):
    path = as_workbook(tmp_path)
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(SeedError, match=r"dxonnx\[tables\]"):
        fed(path, NAMED)


@pytest.mark.parametrize(
    ("width", "keys", "first"),
    [
        (4, {}, [10.5, 1, 0, 1]),
        (3, {}, [1, 10.5, 1]),
        (4, {"columns": ["job=none", "job=pilot", "net pay", "job_clerk"]}, [1, 0, 10.5, 0]),
        (4, {"mean": [0.5, 0, 0, 0], "std": 2}, [5, 0.5, 0, 0.5]),
    ],
)
def test_text_goes_into_a_flat_row(tmp_path, width, keys, first):
    assert fed(as_text(tmp_path), flat(width), **keys)[1]["X"][0].tolist() == first


def test_a_graph_says_what_is_a_category(tmp_path):
    inputs = [
        InputSpec("zone", (None, 1), np.dtype(object), (" EU", "NA", "nan")),
        InputSpec("zip", (None, 1), np.dtype(object)),
        InputSpec("grade", (None, 1), np.dtype("i8"), ("10", "20", "50")),
    ]
    seeds, got = fed(as_text(tmp_path, "zone,zip,grade\nNA,0123,10\nEU,99,50\n,99,10\n"), inputs)
    assert got["zone"].ravel().tolist() == ["NA", " EU", "nan"]
    assert got["zip"].ravel().tolist() == ["0123", "99", "99"]
    assert seeds.space.levels[2] == (10, 50)


@pytest.mark.parametrize(
    ("text", "inputs", "message"),
    [
        (TEXT.replace("net pay", "net day"), NAMED, "takes 'net_pay', but the seeds have no such"),
        (TEXT, flat(9), "make 4 values, but the models take 9"),
        (
            "pay,age\n$5,1\n$6,2\n$7,3\n$5,4\n",
            flat(2),
            r"line 2, column 1 \(pay\): '\$5' is not a plain",
        ),
        ("job,net_pay,owner\na,$5,1\nb,$6,0\n", NAMED, r"line 2, column 2.*without '\$'"),
    ],
)
def test_a_table_that_does_not_fit_gets_the_cause(tmp_path, text, inputs, message):
    with pytest.raises(SeedError, match=message):
        fed(as_text(tmp_path, text), inputs)


def test_a_row_of_dashes_and_a_column_of_remarks_are_not_data(tmp_path):
    text = "age,job,remarks\n-,,\n30,clerk,late\n40,nurse,late\n50,clerk,call\n60,none,early\n"
    seeds, inputs = fed(as_text(tmp_path, text), flat(4))
    assert (len(seeds), inputs["X"][0].tolist()) == (4, [30, 1, 0, 0])


def as_parquet(folder, columns, index=()):
    table = pytest.importorskip("pyarrow").table(columns)
    table = table.replace_schema_metadata({"pandas": json.dumps({"index_columns": list(index)})})
    pytest.importorskip("pyarrow.parquet").write_table(table, folder / "seeds.parquet")
    return folder / "seeds.parquet"


@pytest.mark.parametrize("index", ["customer", "__index_level_0__"])
def test_the_index_of_a_data_frame_names_the_rows_and_is_no_feature(tmp_path, index):
    path = as_parquet(tmp_path, {"a": [1.5, 2], "b": [3, 4], index: [7, 5]}, [index])
    seeds, inputs = fed(path, flat(2))
    assert (inputs["X"].tolist(), seeds.names) == ([[1.5, 3], [2, 4]], ["7", "5"])
    with pytest.raises(SeedError, match="has 2 columns, but the models take 3"):
        fed(path, flat(3))
    if index == "customer":
        assert fed(path, flat(1), columns=[index])[1]["X"].tolist() == [[7], [5]]


def test_a_column_of_lists_is_not_taken_for_categories(tmp_path):
    path = as_parquet(tmp_path, {"vector": [[1, 2], [3, 4], [1, 2]], "a": [1, 2, 3]})
    with pytest.raises(SeedError, match="'vector' holds several values"):
        fed(path, flat(3))
    assert fed(path, flat(1), columns=["a"])[1]["X"].tolist() == [[1], [2], [3]]


def test_categories_arrive_as_they_were_stored(tmp_path):
    path = as_parquet(tmp_path, COLUMNS | {"job": [b"'s-Hertog", b"\xff", None, b"clerk"]})
    with pytest.raises(SeedError, match=r"is not UTF-8.*\[seeds\] encoding"):
        fed(path, NAMED)
    path = as_parquet(tmp_path, COLUMNS | {"job": [b"'s-Hertog", "é".encode(), None, b"clerk"]})
    assert fed(path, NAMED)[1]["job"].ravel().tolist() == ["'s-Hertog", "é", "", "clerk"]


def test_an_error_cell_is_no_gap(tmp_path):
    path = as_workbook(tmp_path, COLUMNS | {"net pay": [10.5, "#DIV/0!", 7.25, 1]})
    with pytest.raises(SeedError, match=r"row 4, column 2 \(net pay\): '#DIV/0!'"):
        fed(path, NAMED)


def test_two_sheets_of_one_form_need_a_key(tmp_path):
    with pytest.raises(SeedError, match=r"the sheets 'a', 'b'.*\[seeds\] key"):
        fed(as_workbook(tmp_path, names="ab"), NAMED)


def test_categories_keep_their_stored_order(tmp_path):
    ages = pytest.importorskip("pyarrow").DictionaryArray.from_arrays(
        [3, 0, 1, None], ["5-17", "18-64", "unused", "NA"], ordered=True
    )
    inputs = fed(as_parquet(tmp_path, {"age": ages, "n": [1, 2, 3, 4]}), flat(2))[1]
    np.testing.assert_array_equal(inputs["X"][:, 0], [3, 0, 1, np.nan])


def test_the_case_of_a_category_does_not_matter(tmp_path):
    path = as_text(tmp_path, "job,n\nDriver,1\ndriver,2\nclerk,3\ndriver,4\n")
    assert fed(path, flat(3))[0].space.categories == {0: ("clerk", "driver")}
    inputs = [InputSpec("job", (None, 1), np.dtype(object), ("Clerk", "Driver"))]
    assert fed(path, inputs)[1]["job"].ravel().tolist() == ["Driver", "Driver", "Clerk", "Driver"]


def test_a_column_whose_text_starts_far_down(tmp_path):
    text = "size,pool\n" + "1,\n" * 70 + "2,good\n3,poor\n4,good\n"
    assert fed(as_text(tmp_path, text), flat(3))[1]["X"][-2].tolist() == [3, 0, 1]


def test_an_unreadable_array_that_no_model_takes_is_passed_over(tmp_path):
    columns = {"job": ["a"], "net_pay": np.array([2], ">f2"), "owner": [True]}
    np.savez(tmp_path / "seeds.npz", since=np.array(["2020"], "M8[D]"), **columns)
    assert fed(tmp_path / "seeds.npz", NAMED)[1]["net_pay"].tolist() == [[2]]


def test_empty_columns(tmp_path):
    path = as_text(tmp_path, "a,b,c,label\n,1,2,\n,3,4,\n,5,,\n")
    seeds = opened(path, (None, 3))
    assert (seeds.labels, seeds.space.columns, seeds.space.gaps) == (None, ("a", "b", "c"), (0, 2))
    domain = make_domain(seeds.space)
    assert not domain.allows(values(seeds)[0], np.array([0.0, 1, 2]))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_groups_and_decimals_are_found_without_names(tmp_path, dtype):
    rows = np.array([list(loans.flattened(row).values()) for row in loans.applicants()], dtype)
    rows = np.nan_to_num(rows, nan=30000)
    np.save(tmp_path / "rows.npy", rows)
    seeds = opened(tmp_path / "rows.npy", (None, 7))
    assert seeds.space.one_hot == ((2, 3, 4), (5, 6))
    assert seeds.space.decimals[1] == 2
    np.testing.assert_allclose(seeds.space.spread, rows.std(axis=0, dtype=float))
    for spec in ("features:max=2", "linf:eps=1.005"):
        constraint, rng = make_constraint(spec, make_domain(seeds.space)), np.random.default_rng(0)
        found = constraint.render(values(seeds), constraint.sample(values(seeds), rng))
        assert all(constraint.measure(*pair, []) for pair in zip(values(seeds), found, strict=True))
        assert (found[:, 2:].sum(axis=1) == 2).all()
        assert (found[:, 1].round(2).astype(dtype) == found[:, 1]).all()


def test_listed_groups_replace_those_that_were_found(tmp_path):
    space = opened(as_text(tmp_path, "x,red,n,blue\n1,1,3,0\n2,0,4,1\n"), (None, 4)).space
    domain = make_domain(space, FeaturesConfig(one_hot=[["red", "blue"]]))
    seed = np.array([1.0, 1, 3, 0])
    assert domain.allows(seed, np.array([2.0, 0, 3, 1]))
    assert not domain.allows(seed, np.array([1.0, 1, 3, 1]))
    assert not domain.allows(seed, np.array([1.0, 0, 3, 0]))
    with pytest.raises(ConfigError, match="'n' holds more than 0 and 1"):
        make_domain(space, FeaturesConfig(one_hot=[["red", "n"]]))


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"increase": ["job"]}, "'job' holds text; list it under free"),
        ({"free": ["kids"], "max_move": 0.01}, "no column can change"),
        ({"free": ["kids"], "bounds": {"kids": [7, 9]}}, "no column can change"),
        ({"free": ["town"]}, "no column can change"),
    ],
)
def test_rules_that_allow_no_change_are_refused(tmp_path, rules, message):
    space = fed(as_text(tmp_path, "kids,job,town\n0,a,x\n3,b,x\n1,a,x\n"), flat(4))[0].space
    with pytest.raises(ConfigError, match=message):
        make_constraints(Config(features=rules), space)
    assert make_constraints(Config(features={"free": ["job"]}), space)


def test_a_boolean_stays_whole_whatever_integer_lists(tmp_path):
    space = fed(as_text(tmp_path), NAMED)[0].space
    assert make_domain(space, FeaturesConfig(integer=[])).space.whole.tolist() == [1, 0, 1]


def test_text_that_repeats_does_not_name_the_rows(tmp_path):
    seeds = opened(as_text(tmp_path, "a,b,outcome\n" + "1,2,ok\n3,4,bad\n" * 2), (None, 2))
    assert seeds.names is None and "'outcome' of seeds.csv was taken as extra" in seeds.notes[0]

"""What a release has offered keeps working. Add to these lists, and never take from them."""

import inspect

import pytest
from typer.main import get_command

import dxonnx
from dxonnx.cli import app
from dxonnx.core.config import Config

# The arguments before a `*` keep their places.
CALLS = {
    "run": "models * out seeds labels config constraints settings resume workers ray_address trust",
    "compare": "reference candidates * out seeds labels config settings max_drift max_flips "
    "max_accuracy_drop max_top_hit_changes junit accept trust",
    "blame": "reference candidate * seeds mend keep config settings trust",
    "mend": "reference candidate * out seeds labels config settings max_drift max_flips "
    "max_accuracy_drop trust",
    "backdoor": "trusted suspect * out seeds size config settings trust",
    "measure_coverage": "models * seeds config settings subset trust",
    "export": "source * out inputs weights opset python seeds config settings trust force",
    "verify": "run models * device trust",
    "prove": "models * out seeds constraints min_margin seed_time vnnlib config settings trust",
    "certify": "model * out sigma seeds labels samples laplace export config settings trust",
    "retrain": "run models * out train labels test test_labels label_column model holdout epochs "
    "random_seed noise data_only device trust",
    "share": "run name * out",
    "record": "reference deployed * out seeds config settings trust",
    "Run": "path *",
}
INPUTS = "config seeds offset limit json trust"
COVERAGE = "criterion threshold profile k"
FLAGS = {
    "demo": "out",
    "inspect": "config gradient json trust",
    "init": "seeds out labels label-column trust",
    "export": f"{INPUTS} out input weights opset python force label-column device",
    "compare": f"{INPUTS} out labels label-column device max-drift max-flips max-accuracy-drop "
    "max-top-hit-changes junit accept",
    "blame": f"{INPUTS} label-column device mend keep",
    "mend": f"{INPUTS} out labels label-column device max-drift max-flips max-accuracy-drop",
    "run": f"{INPUTS} {COVERAGE} out labels label-column device constraint strategy effort "
    "time-limit min-margin no-shrink no-amplify reference random-seed target-model "
    "target-coverage lambda1 lambda2 step resume workers ray-address fail-above fail-level junit",
    "backdoor": f"{INPUTS} out device size",
    "coverage": f"{INPUTS} {COVERAGE} label-column subset",
    "verify": "device json trust",
    "record": f"{INPUTS} out label-column device",
    "prove": f"{INPUTS} out device constraint min-margin seed-time vnnlib",
    "certify": f"{INPUTS} out device labels label-column sigma samples laplace export random-seed",
    "share": "for out json",
    "report": "",
    "retrain": "out model train labels test test-labels label-column holdout epochs random-seed "
    "data-only noise device json trust",
    "trace": "train out suspect trusted labels label-column method classes json trust",
}
KEYS = {
    "models": "crop_offset input_quantisation max_length prompt lowercase pool_prompt modules "
    "sample_rate features normalize chunk context "
    "task class_names sources runtime provider_options python timeout weights input_shapes "
    "path name preset divide mean std layout channel_order resize crop interpolation "
    "letterbox tokenizer pooling input output fixed_inputs columns output_kind class_map detector "
    "masks output_range output_channel_order provider optimization exact_int8",
    "seeds": "encoding box_frame sample_rate "
    "path labels label_column offset limit size fit white_level background pages layout "
    "key columns id_column header delimiter decimal",
    "oracle": "kind tolerance threshold iou class_names heads tokens",
    "features": "increase free integer bounds one_hot max_move",
    "coverage": COVERAGE,
    "search": "constraints strategy random_seed min_margin shrink amplify reference effort "
    "time_limit device lambda1 lambda2 step target_model target_coverage",
}


def test_names():
    assert set(dxonnx.__all__) == {*CALLS, "DxonnxError", "__version__"}
    assert {name for name in vars(dxonnx.Run) if name[0] != "_"} == {"summary", "findings", "load"}


@pytest.mark.parametrize("name", CALLS)
def test_arguments(name):
    placed, named = (part.split() for part in CALLS[name].split("*"))
    parameters = inspect.signature(getattr(dxonnx, name)).parameters.values()
    assert [each.name for each in parameters if each.kind != each.KEYWORD_ONLY] == placed
    assert {each.name for each in parameters if each.kind == each.KEYWORD_ONLY} == set(named)


def test_commands_and_flags():
    found = {
        name: {flag[2:] for each in command.params for flag in each.opts if flag[:2] == "--"}
        for name, command in get_command(app).commands.items()
    }
    assert found == {name: set(flags.split()) for name, flags in FLAGS.items()}


def test_config_keys():
    tables = Config.model_validate({"models": [{"path": "a"}], "features": {}}).model_dump()
    found = {name: set(keys[0] if name == "models" else keys) for name, keys in tables.items()}
    assert found == {name: set(keys.split()) for name, keys in KEYS.items()}

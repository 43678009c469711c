"""The step from format 1 of run.json to format 2, which reproduce.py takes too."""

from dxonnx.portable.arrays import Json


def heads_on_record(run: Json) -> Json:
    """Format 1 had one head, whose oracle was in the settings, one kind of encoder, and no
    amplification."""
    settings = run["settings"]
    models = [
        model
        | {
            "preprocess": {"encoder": "affine", "input": ""} | model["preprocess"],
            "head": {"answer": "values" if model["head"]["kind"] == "values" else "classes"}
            | model["head"],
        }
        for model in run["models"]
    ]
    head = {
        "name": None,
        "oracle": {key: settings["oracle"].get(key) for key in ("kind", "tolerance")},
        "min_margin": settings["search"]["min_margin"],
        "class_names": run["class_names"],
        "outputs": [model["head"]["output"] for model in models],
        "decoders": [model["head"] for model in models],
    }
    places = {model["path"]: model["relative_path"] for model in models if model["relative_path"]}
    run = run | {"settings": settings | {"search": settings["search"] | {"amplify": False}}}
    return run | {"models": models, "heads": [head], "first_format": 1, "relative_paths": places}

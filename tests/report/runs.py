"""Small real runs, and ways to read and alter what they leave."""

import csv
import json
from html.parser import HTMLParser

import tomlkit

from dxonnx.report import write_report
from dxonnx.store.reader import RunFolder
from tests.builders import classifier, cli, lines

HOSTILE = '=<img src=x onerror="document.title=1"><script>&amp;[red]{{7*7}}'
LINF = "--constraint", "linf:eps=64"


def audit(folder, models, seeds, /, *flags, **tables):
    """Run without gradients, so without torch. `models` are paths or `[[models]]` entries."""
    entries = [each if isinstance(each, dict) else {"path": each} for each in models]
    config = {"models": [entry | {"path": str(entry["path"])} for entry in entries], **tables}
    (folder / "audit.toml").write_text(tomlkit.dumps(config), "utf-8")
    result = cli(
        *("run", "--config", folder / "audit.toml", "--seeds", seeds, "--out", folder / "run"),
        *("--strategy", "random", "--device", "cpu", *flags),
    )
    assert result.exit_code == 0, result.output
    return folder / "run"


def classifiers(folder, count, **options):
    return [classifier(folder / f"m{seed}.onnx", seed, **options) for seed in range(count)]


def edit_manifest(run, change):
    manifest = json.loads((run / "run.json").read_text("utf-8"))
    change(manifest)
    (run / "run.json").write_text(json.dumps(manifest))


def write_log(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


def findings(run):
    return lines(run / "findings.jsonl")


def inputs_of(finding):
    return len({finding["file"], (finding.get("strongest") or finding)["file"]})


def csv_rows(run):
    with (run / "findings.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


class Page(HTMLParser):
    """A report, rebuilt, as it reads without its script: its text by section, tags and images."""

    def __init__(self, run):
        super().__init__()
        self.tags, self.images, self._words, self._section = [], [], {}, None
        self.feed(write_report(RunFolder(run)).read_text("utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        if tag == "section":
            self._section = dict(attrs)["id"]
        if tag in ("nav", "script"):
            self._section = None
        if tag == "img":
            self.images.append(dict(attrs)["src"])
        if tag in ("td", "th", "small", "li", "dd", "option"):
            self.handle_data(" ")

    def handle_data(self, data):
        self._words.setdefault(self._section, []).append(data)

    @property
    def has_foreign_markup(self):
        return self.tags.count("script") != 2 or "x" in self.images

    def __contains__(self, section):
        return section in self._words

    def __getitem__(self, section):
        return " ".join("".join(self._words[section]).split())

    @property
    def text(self):
        return " ".join(self[section] for section in self._words if section)

"""The manual's examples run, and its tables are complete."""

import re
import subprocess
import sys
from pathlib import Path

from exporter.config.settings import Settings
from exporter.core.counters import COUNTERS
from tests.support.process import Served, run

PROJECT = Path(__file__).parents[2]


def page(name):
    return (PROJECT / "docs" / name).read_text()


def examples(name, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page(name), re.DOTALL | re.MULTILINE)


def test_the_python_example_leads_from_enrollment_to_a_scraped_counter(tmp_path, cleanup):
    experiment = tmp_path / "config/ab/concise-weather.yaml"
    experiment.parent.mkdir(parents=True)
    experiment.write_text(examples("configuration.md", "yaml")[0])
    folders = ("--state-root", "state", "--config", "config", "--data-dir", "data")
    served = Served("serve", *folders, cwd=tmp_path)
    cleanup.callback(served.kill)
    served.ready()
    example = examples("enrollment.md", "python")[0]
    subprocess.run([sys.executable, "-c", example], cwd=tmp_path, check=True)
    scrape = served.shows("turns_total", 1)
    assert (scrape("cost_usd_total"), scrape("custom_total")) == (0.004, 1)


def test_the_python_experiment_is_valid(tmp_path):
    (tmp_path / "ab.py").write_text(examples("configuration.md", "python")[0])
    assert run("validate", "--config", tmp_path).returncode == 0


def test_every_setting_and_metric_is_described():
    assert [n for n in Settings.__struct_fields__ if f"`{n}`" not in page("configuration.md")] == []
    assert [s.name for s in COUNTERS.values() if f"`{s.name}`" not in page("metrics.md")] == []


def test_every_link_leads_somewhere():
    broken = []
    for path in (PROJECT / "README.md", *PROJECT.glob("docs/*.md")):
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text()):
            target = path.parent / file if file else path
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((path.name, file, anchor))
    assert broken == []


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}

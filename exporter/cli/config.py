from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from msgspec import json, structs

from exporter.cli.options import config_option, loader_for, setting_options
from exporter.config.settings import Settings
from exporter.errors import UserError
from exporter.text import printable

if TYPE_CHECKING:
    from exporter.config.experiment import Experiment


@click.command()
@config_option
@setting_options()
def validate(config: Path | None, **flags: Any) -> None:
    """Check a config as `serve` would, given the same flags."""
    from exporter.config.tokens import check_tokens

    loaded = loader_for(config, flags).load()
    settings = loaded.settings
    if config is None and settings == Settings():
        raise UserError("say which folder to check, with --config")
    _ = settings.address
    settings.require_separate_data()
    check_tokens(settings.tokens_file)
    # The root is often a flag of `serve` alone, so a folder is not wrong to leave it out.
    sources = "--state-root, --openhands-root or --traces"
    condition = "" if settings.has_source else f" once `serve` is given {sources}"
    names = printable(", ".join(loaded.declared.experiments))
    found = names or "none; they belong in ab.yaml or ab/<name>.yaml"
    click.echo(f"{config or 'The config'} is valid{condition}. Experiments: {found}")


@click.command()
@config_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@setting_options()
def info(config: Path | None, as_json: bool, **flags: Any) -> None:
    """List the settings and the experiments in force."""
    loaded = loader_for(config, flags).load()
    settings, declared = structs.asdict(loaded.settings), loaded.declared
    if loaded.settings.has_source:
        settings["data_dir"] = str(loaded.settings.data_folder())
    if url := loaded.settings.prometheus:
        from exporter.fleet.prometheus_api import Prometheus

        settings["prometheus"] = Prometheus(url, timeout=0).name  # without its password
    experiments = [_summary(e, declared.paths[name]) for name, e in declared.experiments.items()]
    if as_json:
        listing = {"abs": list(declared.experiments), "experiments": experiments}
        click.echo(json.format(json.encode(listing | {"settings": settings})))
        return
    for title, values in (("settings", settings), *((e.pop("name"), e) for e in experiments)):
        click.echo(printable(title))
        for name, value in values.items():
            click.echo(printable(f"  {name}: {json.encode(value).decode()}"))


def _summary(experiment: "Experiment", path: Path) -> dict[str, Any]:
    from exporter.config.splits import declared_weights

    return {
        "name": experiment.name,
        "file": str(path),
        "variants": list(experiment.variants),
        "hasSplit": experiment.split is not None,
        "weights": declared_weights(experiment.split, experiment.variants),
        "derive": list(experiment.derive),
        "hasOnSample": experiment.on_sample is not None,
        "retired": experiment.retired,
    }

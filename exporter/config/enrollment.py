"""Choosing a new session's arms, and what those arms ask of the agent."""

from collections.abc import Callable, Mapping
from typing import Any

from msgspec import Struct

from exporter.config.experiment import Experiment, Variant
from exporter.config.split_guard import SPLIT_SECONDS, SplitSetAside
from exporter.config.splits import Split, SplitContext
from exporter.core.facts import MAX_NAME_LENGTH
from exporter.core.fold import MAX_EXPERIMENTS
from exporter.core.problems import type_and_place
from exporter.core.segments import kept_attributes
from exporter.core.users import user_name
from exporter.text import is_text

Arms = dict[str, str | None]


class EnrollmentRequest(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """A session that asks to be enrolled."""

    session_id: str
    agent: str | None = None
    channel_id: str | None = None
    purpose: str | None = None
    attributes: dict[str, Any] = {}
    source: str | None = None  # which agent server it runs on, if the sidecar reads two
    user_id: str | int | None = None
    abs: Arms = {}  # the arms that another system gave it

    def __post_init__(self) -> None:
        if self.agent:
            check_folder_name(self.agent, "the agent")

    @property
    def user(self) -> str | None:
        return user_name(self.user_id)

    @property
    def is_eval(self) -> bool:
        return self.purpose == "eval"


def is_folder_name(name: str) -> bool:
    is_one_step = name not in ("", ".", "..") and "/" not in name and "\\" not in name
    return is_one_step and name.isprintable() and len(name.encode()) <= MAX_NAME_LENGTH


def check_folder_name(name: str, what: str) -> None:
    if not is_folder_name(name):
        raise ValueError(f"{what} must be a folder's name of at most {MAX_NAME_LENGTH} bytes")


def choose_arms(
    experiments: Mapping[str, Experiment],
    request: EnrollmentRequest,
    on_failure: Callable[[str], None],
) -> Arms:
    """Runs each split, unless the request gives that arm.

    A split that fails skips the session, as does an ended experiment.
    """
    arms = _given_arms(experiments, request.abs, on_failure)
    for name, experiment in sorted(experiments.items()):
        is_elsewhere = experiment.source not in (None, request.source)
        if experiment.retired or is_elsewhere:
            continue
        if experiment.forced is not None:
            arms[name] = None
        elif experiment.split and name not in arms:
            arms[name] = run_split(experiment.split, name, experiment, request, on_failure)
    return arms


def run_split(
    split: Split,
    name: str,
    experiment: Experiment,
    request: EnrollmentRequest,
    on_failure: Callable[[str], None],
) -> str | None:
    context = SplitContext(
        agent=request.agent,
        channel_id=request.channel_id,
        session_id=request.session_id,
        user_id=request.user,
        attributes=request.attributes,
        experiment=name,
        variants=tuple(experiment.variants),
    )
    try:
        variant = split(context)
    except SplitSetAside:
        on_failure(f"{name} is set aside, as it took over {SPLIT_SECONDS:g} seconds")
    except (Exception, SystemExit) as error:
        on_failure(f"{name} raised {type_and_place(error)}")
    else:
        if isinstance(variant, str) and variant in experiment.variants:
            return str.__str__(variant)
        if variant is not None:
            on_failure(f"{name} returned a {type(variant).__name__} that is not a variant's key")
    return None


def _given_arms(
    experiments: Mapping[str, Experiment], given: Arms, on_failure: Callable[[str], None]
) -> Arms:
    """A wrong one costs only its own experiment, so that the agent still gets its other arms."""
    arms: Arms = {}
    for name, key in given.items():
        declared = experiments.get(name)
        known = declared and declared.variants
        if not _is_name(name):
            on_failure(f"`abs` must name each experiment in 1 to {MAX_NAME_LENGTH} characters")
        elif not declared and len(arms) >= MAX_EXPERIMENTS:
            on_failure(f"`abs` has over {MAX_EXPERIMENTS} experiments")
        elif declared and declared.retired:
            continue
        elif key is None or (_is_name(key) and (not known or key in known)):
            arms[name] = key
        else:
            arms[name] = None
            on_failure(f"`abs` gives {name} something that is not a variant's key")
    return arms


def _is_name(name: object) -> bool:
    return isinstance(name, str) and 0 < len(name) <= MAX_NAME_LENGTH and is_text(name)


def segments_of(
    experiments: Mapping[str, Experiment], arms: Arms, request: EnrollmentRequest
) -> dict[str, str]:
    """The attributes to keep: those listed by an experiment in which the session has an arm."""
    joined = (e for name, e in experiments.items() if arms.get(name) is not None)
    return kept_attributes(request.attributes, (key for e in joined for key in e.segments))


def variants_of(experiments: Mapping[str, Experiment], arms: Arms) -> dict[str, Variant]:
    """The declared variant of each arm, in the order of the experiments' names."""
    return {
        name: experiments[name].variants[key]
        for name, key in sorted(arms.items())
        if name in experiments and key in experiments[name].variants
    }


def instructions_of(variants: Mapping[str, Variant]) -> str:
    return "\n\n".join(text.strip() for v in variants.values() if (text := v.instructions))

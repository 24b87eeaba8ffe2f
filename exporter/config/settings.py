"""The settings. Each is a key of exporter.yaml, and all but `prices` a variable and a flag too."""

import hashlib
import os
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct

from exporter.config.validation import ConfigError
from exporter.errors import UserError

Rate = Annotated[float, Meta(ge=0, le=1e6)]


class Price(Struct, frozen=True, forbid_unknown_fields=True):
    """Dollars per million tokens. Cached tokens with no rate of their own cost as input does."""

    input: Rate
    output: Rate
    cache_read: Rate | None = None
    cache_write: Rate | None = None


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    state_root: Annotated[
        str | None, Meta(description="The Recorder's or Agent SDK's folder, with sessions/ in it.")
    ] = None
    openhands_root: Annotated[
        str | None, Meta(description="An OpenHands agent server's folder of conversations.")
    ] = None
    traces: Annotated[bool, Meta(description="Take OpenTelemetry traces at /v1/traces.")] = False
    data_dir: Annotated[
        str | None,
        Meta(description="Where the sidecar keeps its data. By default, in ~/.local/state."),
    ] = None
    listen: Annotated[str, Meta(description="The HOST:PORT to serve on.")] = "127.0.0.1:19464"
    history: Annotated[
        Literal["include", "exclude"],
        Meta(description="Whether the exported counters include what the logs already held."),
    ] = "include"
    stay_up: Annotated[
        bool, Meta(description="Report a fatal error and try again, instead of exiting.")
    ] = False
    linger_seconds: Annotated[
        float, Meta(ge=0, le=3600, description="When stopping, wait this long for a last scrape.")
    ] = 0
    tokens_file: Annotated[
        str | None, Meta(description="A YAML file of callers and their tokens.")
    ] = None
    dev: Annotated[bool, Meta(description="Trust callers on loopback, with no token.")] = False
    allow_anonymous: Annotated[bool, Meta(description="Show every session to anyone.")] = False
    max_sessions: Annotated[
        int, Meta(ge=1, le=10_000, description="How many sessions one page of results lists.")
    ] = 200
    prometheus: Annotated[
        str | None, Meta(description="Take the results of a whole fleet from this Prometheus URL.")
    ] = None
    prometheus_token_file: Annotated[
        str | None, Meta(description="A file that holds a bearer token for that Prometheus.")
    ] = None
    prometheus_headers_file: Annotated[
        str | None, Meta(description="A file of name=value headers for it, such as a tenant's.")
    ] = None
    notifications: Annotated[
        bool, Meta(description="Use file notifications as well as polling.")
    ] = True
    sample_retention_days: Annotated[
        float, Meta(gt=0, description="How long samples are kept.")
    ] = 7
    session_retention_days: Annotated[
        float, Meta(gt=0, description="How long a deleted session is remembered.")
    ] = 365
    max_line_bytes: Annotated[int, Meta(ge=1024, description="Longer lines are dropped.")] = (
        64 << 20
    )
    max_trace_bytes: Annotated[
        int, Meta(ge=1024, description="Larger requests of traces are refused, also once unzipped.")
    ] = 32 << 20
    trace_wait_seconds: Annotated[
        float, Meta(ge=10, le=1e7, description="How long a span waits for its parent.")
    ] = 3600
    trace_session_attribute: Annotated[
        str | None, Meta(description="The span attribute that holds the session's id.")
    ] = None
    trace_user_attribute: Annotated[
        str | None, Meta(description="The span attribute that holds the user's id.")
    ] = None
    max_arms: Annotated[
        int, Meta(ge=1, description="Past this many arms, undeclared ones are not counted.")
    ] = 500
    prices: Annotated[
        dict[str, Price], Meta(description="Your own prices, by the model's name.")
    ] = {}
    assignment_event: Annotated[
        str, Meta(min_length=1, description="The type of the event that assigns a variant.")
    ] = "ab.assigned"
    assignment_experiment_field: Annotated[
        str, Meta(min_length=1, description="The key in its data that names the experiment.")
    ] = "experiment"
    assignment_variant_field: Annotated[
        str, Meta(min_length=1, description="The key in its data that names the variant.")
    ] = "variant"

    @property
    def roots(self) -> list[Path]:
        return [Path(root) for root in (self.state_root, self.openhands_root) if root]

    @property
    def has_source(self) -> bool:
        return self.traces or bool(self.roots)

    @property
    def assignment(self) -> tuple[str, str, str]:
        fields = self.assignment_experiment_field, self.assignment_variant_field
        return self.assignment_event, *fields

    @property
    def address(self) -> tuple[str, int]:
        host, colon, port = self.listen.rpartition(":")
        if not (colon and port.isdecimal() and int(port) <= 65_535):
            raise ConfigError(
                f"{self.listen!r} is not HOST:PORT, such as 127.0.0.1:19464", "listen"
            )
        return host.strip("[]"), int(port)

    def require_root(self) -> None:
        if not self.has_source:
            raise UserError(
                "say where the agent's logs are with --state-root or --openhands-root, "
                "or take its traces with --traces; "
                "an Agent SDK server uses .agent-serve by default, "
                "and /var/lib/agent-sdk when deployed"
            )

    def data_folder(self) -> Path:
        """By default it is named after the first root, unless a root already has a folder."""
        if self.data_dir:
            return Path(self.data_dir)
        named_by_first = _folder_for(self.roots[:1])
        # 0.1.0 named it after all the roots together.
        former = (_folder_for(self.roots), named_by_first, _folder_for(self.roots[-1:]))
        with_no_root = [_folder_for([])] if self.traces else []
        return next(filter(os.path.isdir, (*former, *with_no_root)), named_by_first)

    def require_separate_data(self) -> None:
        folder = self.data_folder()
        if any(folder.resolve().is_relative_to(root.resolve()) for root in self.roots):
            raise UserError(
                f"the data folder {folder} is inside the agent's root, which is never written to; "
                "choose another with --data-dir"
            )


PATH_SETTINGS = (
    "state_root",
    "openhands_root",
    "data_dir",
    "tokens_file",
    "prometheus_token_file",
    "prometheus_headers_file",
)


def variable_for(name: str) -> str:
    return f"AB_EXPORTER_{name.upper()}"


def _folder_for(roots: list[Path]) -> Path:
    paths = b"\0".join(bytes(root.resolve()) for root in roots)
    return default_data_home() / hashlib.sha256(paths).hexdigest()[:12]


def default_data_home() -> Path:
    state_home = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return Path(state_home, "ab-exporter")

"""What a later reading must know of the lines before it."""

from datetime import UTC, datetime

from msgspec import Struct

from exporter.sources.agent_sdk.spans import Span, joined

NEVER = datetime.min.replace(tzinfo=UTC)
ALL_TIES = 1 << 30


class Memory(Struct, array_like=True, gc=False):
    """It is stored by position, so new fields go last. The defaults suit a cursor without them."""

    # Of the last event that was neither a delta nor a repeat.
    at: datetime = NEVER
    index: int = -1
    is_rereading: bool = False  # the log was rewritten, and has shown nothing new since
    open_turns: dict[str, datetime | None] = {}
    ties: int = ALL_TIES  # how many events in a row have the time `at`
    top_index: int = -1  # the greatest among those
    mark: int = 0  # a hash of what the last event says
    since: datetime = NEVER  # where the span that ends with `at` began
    spans: tuple[Span, ...] = ()  # the file's earlier spans
    replaced: tuple[Span, ...] | None = None  # the spans of the files that this one replaced
    distance: int = 0  # while lines repeat earlier ones, how many bytes back those are
    last_delta: tuple[datetime, int] | None = None  # its time and index, if a rule read it
    # The arms in lines copied from another session. None once this one has done its own work.
    inherited: dict[str, str | None] | None = None
    shares_index: bool = False  # different events have one index, as when it numbers the turns

    @classmethod
    def new(cls) -> "Memory":
        return cls(ties=0, replaced=(), inherited={})

    def __post_init__(self) -> None:
        if self.replaced is None:  # a cursor that knows only its latest time
            self.replaced, self.top_index = (), self.index
            if self.is_rereading:
                self.start_again()

    def all_spans(self) -> tuple[Span, ...]:
        if not self.ties:
            return self.spans
        return joined(
            (*self.spans, Span(self.since, self.at, self.top_index, self.ties, self.mark))
        )

    def start_again(self) -> None:
        """For a log that was rewritten, and is now read from its top."""
        self.replaced = joined((*(self.replaced or ()), *self.all_spans()))
        self.at, self.index, self.ties, self.since = NEVER, -1, 0, NEVER
        self.top_index, self.spans, self.distance, self.is_rereading = -1, (), 0, True

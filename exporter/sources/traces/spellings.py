"""The attributes that are read, as the GenAI conventions and OpenInference spell them.

No other attribute is looked at. Where a span has two spellings of one thing, the first wins.
"""

from exporter.sources.traces.records import Kind

ATTRIBUTES = {
    "kind": ("gen_ai.operation.name", "openinference.span.kind"),
    "session": ("gen_ai.conversation.id", "session.id"),
    "user": ("user.id",),
    "model": ("gen_ai.request.model", "llm.model_name", "embedding.model_name"),
    "answered_by": ("gen_ai.response.model",),
    "input": (
        "gen_ai.usage.input_tokens",
        "llm.token_count.prompt",
        "gen_ai.usage.prompt_tokens",
    ),
    "output": (
        "gen_ai.usage.output_tokens",
        "llm.token_count.completion",
        "gen_ai.usage.completion_tokens",
    ),
    "cache_read": (
        "gen_ai.usage.cache_read.input_tokens",
        "llm.token_count.prompt_details.cache_read",
    ),
    "cache_write": (
        "gen_ai.usage.cache_creation.input_tokens",
        "gen_ai.usage.cache_write.input_tokens",
        "llm.token_count.prompt_details.cache_write",
    ),
    "cost": ("operation.cost", "llm.cost.total"),
    "finish_reason": ("gen_ai.response.finish_reasons", "llm.finish_reason"),
    "error": ("error.type",),
    "tool": ("gen_ai.tool.name", "tool.name"),
    # Of these, it only matters that they are there.
    "answer": ("output.value",),
    "cancellation": ("strands.cancellation.type",),
    "protocol": ("http.request.method", "http.method", "db.system.name", "db.system"),
}

KINDS = {
    "invoke_agent": Kind.AGENT,
    "invoke_workflow": Kind.AGENT,
    "AGENT": Kind.AGENT,
    "CHAIN": Kind.CHAIN,
    "chat": Kind.MODEL,
    "generate_content": Kind.MODEL,
    "text_completion": Kind.MODEL,
    "LLM": Kind.MODEL,
    "execute_tool": Kind.TOOL,
    "TOOL": Kind.TOOL,
}
EMBEDDINGS = ("embeddings", "EMBEDDING")  # calls of a model, but only where they give tokens
MERGED_TOOLS = "execute_tool (merged)"  # the name of a span that repeats parallel calls

CANCELLING_EXCEPTIONS = ("CancelledError", "GeneratorExit", "AbortError")
CANCELLED_STATUS = "Function span cancelled"
CANCELLED_REASON = "cancelled"

FLAG_EVENT = "feature_flag.evaluation"
FALLBACK_REASONS = ("error", "disabled")
EVENT_ATTRIBUTES = {
    "exception": ("exception.type",),
    "key": ("feature_flag.key",),
    "variant": ("feature_flag.result.variant", "feature_flag.variant"),
    "value": ("feature_flag.result.value",),
    "reason": ("feature_flag.result.reason",),
    "subject": ("feature_flag.context.id",),
}

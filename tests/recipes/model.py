"""A stand-in for OpenAI's API on loopback. It asks for one tool, then answers, and keeps a bill."""

import json
import threading
from collections import Counter, defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# Dollars per million tokens of fresh input, cached input and output.
RATES = {"gpt-4o": (2.5, 1.25, 10), "gpt-4o-mini": (0.15, 0.075, 0.6)}


class Model(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.bills = defaultdict(Counter)  # by model, under the names of our series
        self.instructed = set()  # the models that were given the variant's instructions
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def charge(self, model):
        bill = self.bills[model]
        tokens = 1500 + bill["output_tokens_total"], 1024, 77
        fresh, cached, output = RATES[model]
        micro_dollars = (tokens[0] - tokens[1]) * fresh + tokens[1] * cached + tokens[2] * output
        bill["cost_usd_total"] += micro_dollars / 1e6
        for kind, count in zip(("input", "cache_read", "output"), tokens, strict=True):
            bill[f"{kind}_tokens_total"] += count
        return tokens


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        text = self.rfile.read(int(self.headers["Content-Length"])).decode()
        model, status = json.loads(text)["model"], 200
        has_result = "CANARY sunny" in text
        if "step by step" in text:
            self.server.instructed.add(model)
        if has_result and "CANARY fail" in text:
            status, answer = 400, {"error": {"message": "CANARY refused"}}
        else:
            shape = _response if self.path.endswith("/responses") else _completion
            answer = {"id": "r1", "model": model} | shape(has_result, *self.server.charge(model))
        body = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


_CALL = {"name": "weather", "arguments": '{"city": "CANARY"}'}


def _completion(is_last, input, cached, output):
    call = {"id": "c1", "type": "function", "function": _CALL}
    message = {"content": "CANARY reply"} if is_last else {"content": None, "tool_calls": [call]}
    choice = {"index": 0, "message": {"role": "assistant", **message}}
    return {
        "object": "chat.completion",
        "created": 1,
        "choices": [choice | {"finish_reason": "stop" if is_last else "tool_calls"}],
        "usage": {
            "prompt_tokens": input,
            "completion_tokens": output,
            "total_tokens": input + output,
            "prompt_tokens_details": {"cached_tokens": cached},
        },
    }


def _response(is_last, input, cached, output):
    text = {"type": "output_text", "text": "CANARY reply", "annotations": []}
    message = {"type": "message", "role": "assistant", "content": [text]}
    item = message if is_last else {"type": "function_call", "call_id": "c1", **_CALL}
    return {
        "object": "response",
        "created_at": 1,
        "status": "completed",
        "output": [item | {"id": "i1", "status": "completed"}],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": input,
            "output_tokens": output,
            "total_tokens": input + output,
            "input_tokens_details": {"cached_tokens": cached, "cache_write_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        },
    }

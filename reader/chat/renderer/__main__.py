"""Renders chats with a model's own template: a line of JSON in, a line of JSON out.

The first line has the templates, and is answered by the "inputs" that they read. Each later one has
a chat, and is answered by its "rows". Either may get an "error" instead.
reader/chat/template.c asks.
"""

import json
import signal
import sys
from typing import Any

from confine import confine
from quoting import Quoter
from turns import Chat, Row, RowError, ThinkingError


def reply(answer: dict[str, Any]) -> None:
    # A template can spell half of a surrogate pair, which has no UTF-8.
    line = json.dumps(answer, ensure_ascii=False).encode(errors="replace")
    sys.stdout.buffer.write(line + b"\n")
    sys.stdout.buffer.flush()


def describe(problem: Exception) -> str:
    if isinstance(problem, MemoryError):
        return "it needs more memory than its limit"
    line = getattr(problem, "lineno", None)
    return (f"line {line}: " if line else "") + (str(problem) or type(problem).__name__)[:300]


def serve(setup: dict[str, Any]) -> None:
    from engine import Engine

    confine()
    engine = Engine(setup["templates"], setup["variables"], setup["date"], setup["is_kimi"])
    quoter = Quoter(setup["controls"])
    reply({"inputs": engine.inputs})

    def render(line: bytes, more: dict[str, Any]) -> dict[str, Any]:
        request = json.loads(line)
        quoting = quoter.start(line.decode())
        chat = Chat(engine.renderer(more | request["variables"]), request, quoting, setup["ends"])
        rows = [Row(chat.prompt())] if request["opens_answer"] else chat.rows()
        marked = [quoting.finish(row.text, row.trained) for row in rows]
        return {"rows": marked, "left_out": chat.left_out}

    for line in sys.stdin.buffer:
        try:
            try:
                reply(render(line, {}))
            except ThinkingError:  # GLM-5 thinks by default, and a plain answer needs that off
                reply(render(line, {"enable_thinking": False}) | {"thinking_off": True})
        except RowError as problem:
            reply({"error": str(problem)})
        except Exception as problem:  # noqa: BLE001
            reply({"error": f"the model's chat template fails on this chat ({describe(problem)}); "
                   "mend the chat"})  # fmt: skip


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    setup = json.loads(sys.stdin.buffer.readline())
    try:
        serve(setup)
    except ImportError as problem:
        reply({"error": f"{sys.executable} has no module {problem.name}", "missing": True})
    except Exception as problem:  # noqa: BLE001
        reply({"error": describe(problem)})


if __name__ == "__main__":
    main()

"""Jinja, set up as transformers sets it up, with limits on time and output."""

import importlib
import json
import signal
from collections.abc import Callable
from datetime import datetime
from typing import Any, NoReturn

import jinja2
import jinja2.ext
import jinja2.meta
import jinja2.sandbox
from kimi_tools import tool_variables

SECONDS = 5  # of processor time for one rendering, after which SIGPROF ends the process
CHARACTERS = 32_000_000

# Jinja imports these when it first needs them, and by then no file can be opened.
for module in ("jinja2.debug", "jinja2.constants", "encodings.unicode_escape", "unicodedata",
               "pprint", "textwrap"):  # fmt: skip
    importlib.import_module(module)


class Generation(jinja2.ext.Extension):  # type: ignore[misc, unused-ignore]
    """{% generation %} marks an answer for transformers, and changes no text."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Any) -> Any:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return jinja2.nodes.CallBlock(self.call_method("_body"), [], [], body).set_lineno(line)

    def _body(self, caller: Callable[[], str]) -> str:
        return caller()


def raise_exception(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def tojson(
    x: Any,
    ensure_ascii: bool = False,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    return json.dumps(
        x, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


class Engine:
    def __init__(
        self, sources: dict[str, str], variables: dict[str, str], date: str, is_kimi: bool
    ) -> None:
        day = datetime.fromisoformat(date)
        environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=[Generation, jinja2.ext.loopcontrols]
        )
        environment.filters["tojson"] = tojson
        environment.globals["raise_exception"] = raise_exception
        environment.globals["strftime_now"] = lambda format: day.strftime(format)
        signal.setitimer(signal.ITIMER_PROF, SECONDS)  # compiling works out constants
        self.templates = {name: environment.from_string(text) for name, text in sources.items()}
        self.variables = variables
        self.is_kimi = is_kimi
        trees = map(environment.parse, sources.values())
        self.inputs = sorted(set().union(*map(jinja2.meta.find_undeclared_variables, trees)))

    def renderer(self, more: dict[str, Any]) -> Callable[[Any, Any, bool], str]:
        def render(messages: Any, tools: Any, opens_answer: bool) -> str:
            name = "tool_use" if tools and "tool_use" in self.templates else "default"
            signal.setitimer(signal.ITIMER_PROF, SECONDS)
            declared = tool_variables(tools) if self.is_kimi else {"tools": tools}
            parts, length = [], 0
            for part in self.templates[name].generate(
                self.variables | more | declared,
                messages=messages,
                documents=None,
                add_generation_prompt=opens_answer,
            ):
                parts.append(part)
                length += len(part)
                if length > CHARACTERS:
                    raise_exception(f"it writes over {CHARACTERS} characters, which is the limit")
            return "".join(parts)

        return render

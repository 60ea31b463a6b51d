"""Finds what a model would have to generate in each trained turn, and the context that it would
see. Templates do not say, so the chat is rendered up to each turn, and then through it."""

import copy
import json
import os.path
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from quoting import Quoting, any_of

Message = dict[str, Any]
CHARACTERS = 64_000_000  # in all the rows of one chat
REASONING = ("reasoning_content", "thinking")


class RowError(Exception):
    pass


class ThinkingError(RowError):
    """The prompt asks for reasoning in another way than the answer has it."""


@dataclass
class Row:
    text: str
    trained: list[tuple[int, int]] = field(default_factory=list)


def shared_length(a: str, b: str) -> int:
    return len(os.path.commonprefix([a, b]))


def without(message: Message, *keys: str) -> Message:
    return {key: value for key, value in message.items() if key not in keys}


def with_text(message: Message) -> Message:
    return message | {"content": message.get("content") or ""}


def with_spelled_arguments(message: Message) -> Message:
    spelled = copy.deepcopy(message)
    for function in (call["function"] for call in spelled.get("tool_calls", [])):
        if not isinstance(function["arguments"], str):
            function["arguments"] = json.dumps(function["arguments"], ensure_ascii=False)
    return spelled


class Chat:
    def __init__(
        self,
        render: Callable[[Any, Any, bool], str],
        request: dict[str, Any],
        quoting: Quoting,
        ends: list[str],
    ) -> None:
        self.render_with = render
        self.request = request
        self.quoting = quoting
        self.ends = any_of(ends)
        self.messages: list[Message] = quoting.quote(request["messages"])
        self.tools = quoting.quote(request["tools"])
        self.left_out: str | None = None  # a part of the chat that the template has no place for

    def render(self, messages: list[Message], opens_answer: bool = False) -> str:
        return self.render_with(messages, self.tools, opens_answer)

    def attempt(self, messages: list[Message]) -> str | None:
        try:
            return self.render(messages)
        except Exception:  # noqa: BLE001
            return None

    def renders(self, messages: list[Message]) -> bool:
        text, filled = self.attempt(messages), self.attempt(list(map(with_text, messages)))
        return text is not None and (filled is None or text.count("None") <= filled.count("None"))

    def choose_form_of_calls(self) -> None:
        """Templates disagree on whether a turn with only calls has text, and on whether arguments
        are an object. Some fail on the other form, and some write a missing text as None."""
        given = self.request["messages"]
        for form in (given, list(map(with_spelled_arguments, given))):
            for messages in (form, list(map(with_text, form))):
                if self.renders(quoted := self.quoting.quote(messages)):
                    self.request["messages"], self.messages = messages, quoted
                    return

    def whole(self, opens_answer: bool) -> str:
        if any("tool_calls" in message for message in self.messages):
            self.choose_form_of_calls()
        text = self.render(self.messages, opens_answer)
        if self.quoting.words:
            plain = self.render_with(self.request["messages"], self.request["tools"], opens_answer)
            if self.quoting.finish(text, [])["text"] != plain:
                raise RowError(
                    f"the model's chat template acts on {next(iter(self.quoting.words))} or another "
                    "control token inside a message, so it cannot stay text; take it out"
                )
        self.find_left_out(opens_answer)
        return text

    def find_left_out(self, opens_answer: bool) -> None:
        """Renders the chat with a word of its own in each part, and looks for the words."""
        probes: dict[str, str] = {}

        def probe(what: str) -> str:
            word = self.quoting.probe(str(len(probes)))
            probes[word] = what
            return word

        def renamed(entry: Message, what: str) -> Message:
            function = entry["function"]
            is_named = isinstance(function, dict) and "name" in function
            if not is_named:
                return entry
            word = probe(what)
            if str(entry.get("id")).startswith("functions."):  # Kimi writes the name only there
                entry = entry | {"id": f"functions.{word}:0"}
            return entry | {"function": function | {"name": word}}

        messages = [dict(message) for message in self.messages]
        for message in messages:
            if "tool_calls" in message:
                message["tool_calls"] = [renamed(c, "tool calls") for c in message["tool_calls"]]
            elif message["role"] != "assistant" and message["content"].strip():
                message["content"] += probe(f"a {message['role']} message")
        tools = self.tools and [renamed(tool, "tools") for tool in self.tools]
        try:
            text = self.render_with(messages, tools, opens_answer)
        except Exception:  # noqa: BLE001
            return  # it looks at them closely enough to object
        self.left_out = next((what for word, what in probes.items() if word not in text), None)

    def prompt(self) -> str:
        return self.whole(opens_answer=True)

    def answer_start(self, number: int, text: str) -> int:
        """Where a turn's text parts from that of a turn with any other answer."""
        word = self.quoting.probe("answer")
        other = self.render([*self.messages[:number], {"role": "assistant", "content": word}])
        if word not in other:
            raise RowError("the model's chat template leaves the answer out; give text rows")
        start = shared_length(other[: other.index(word)], text)
        inside = (m for m in self.quoting.controls.finditer(text) if m.start() < start < m.end())
        return next((match.start() for match in inside), start)

    def drops_reasoning(self, number: int) -> bool:
        plain = without(self.messages[number], *REASONING)
        return plain != self.messages[number] and self.render(
            self.messages[: number + 1]
        ) == self.render([*self.messages[:number], plain])

    def rest_with_reasoning(self, number: int, prompt: str, text: str) -> str | None:
        """Kimi's and DeepSeek's templates write every finished turn as history, with nothing
        before its </think>. That is where the model put its reasoning."""
        start = self.answer_start(number, text)
        rest: str = self.messages[number]["reasoning_content"] + "</think>" + text[start:]
        if prompt.endswith("<think>") and text[:start].endswith("</think>"):
            return rest
        return "<think>" + rest if text[:start] == prompt + "<think></think>" else None

    def prompt_and_rest(self, number: int) -> tuple[str, str]:
        text = self.render(self.messages[: number + 1])
        if number == 0:
            start = self.answer_start(number, text)
            return text[:start], text[start:]
        prompt = self.render(self.messages[:number], opens_answer=True)
        if self.drops_reasoning(number) and (rest := self.rest_with_reasoning(number, prompt, text)):
            return prompt, rest
        if text.startswith(prompt):
            return prompt, text[len(prompt) :]
        # The turn is asked for in another way than it is written afterwards.
        if prompt.rstrip().endswith("<think>") or "reasoning_content" in self.messages[number]:
            raise ThinkingError(
                f"message {number + 1} does not go on from the prompt that the model's chat "
                "template gives for it; try --thinking off, or give rows of token ids"
            )
        return prompt, text[self.answer_start(number, text) :]

    def end_before_next_turn(self, number: int) -> str:
        """Some models, such as GLM, end a turn with the token that opens the next."""
        turn, own, following = self.messages[number], *map(self.quoting.probe, ("own", "next"))
        role = "tool" if "tool_calls" in turn else "user"
        messages = [turn | {"content": own}, {"role": role, "content": following}]
        text = self.render(self.messages[:number] + messages)
        end = self.ends.search(text.partition(own)[2].partition(following)[0])
        return end[0] if end else ""

    def turn(self, number: int) -> tuple[str, int, int]:
        """The chat through this turn, and the bounds of what is trained."""
        prompt, rest = self.prompt_and_rest(number)
        reasoning = self.messages[number].get("reasoning_content", "")
        if reasoning.strip() not in rest and self.drops_reasoning(number):
            self.left_out = self.left_out or "reasoning"
        if not self.ends.search(rest):
            rest += self.end_before_next_turn(number)
        end = self.ends.search(rest)
        controls = [match.end() for match in self.quoting.controls.finditer(rest)]
        closes = controls and not rest[controls[-1] :].strip()
        length = end.end() if end else controls[-1] if closes else len(rest)
        return prompt + rest, len(prompt), len(prompt) + length

    def rows(self) -> list[Row]:
        """One row, and another for each turn that later ones rewrite. The last is the latest."""
        whole = self.whole(opens_answer=False)
        rows: list[Row] = []
        for number in reversed(self.request["trained"]):
            text, start, end = self.turn(number)
            served = text[:end]
            shared = (r for r in rows if end <= r.trained[-1][0] and r.text.startswith(served))
            row = next(shared, None)
            if not row:
                rows.append(row := Row(whole if whole.startswith(served) else text))
            row.trained.append((start, end))
            if sum(len(kept.text) for kept in rows) > CHARACTERS:
                raise RowError(
                    "the model's chat template rewrites earlier turns, which makes over "
                    f"{CHARACTERS} characters of this chat; divide it"
                )
        return rows[::-1] or [Row(whole)]

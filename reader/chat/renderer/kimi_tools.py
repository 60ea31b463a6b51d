"""What Kimi's tokenizers do to tools before their template runs: they sort every key, and from K2.5
on they declare the functions in a kind of TypeScript, which the template prefers to JSON."""

import json
from typing import Any

Schema = dict[str, Any]
STEP = "  "
IN_A_LIST = {"string": "string", "number": "number", "integer": "number", "boolean": "boolean",
             "null": "null", "object": "{}", "array": "Array<any>"}  # fmt: skip
BOUNDS = {
    "string": ("maxLength", "minLength", "pattern"),
    "number": ("maximum", "minimum"),
    "integer": ("maximum", "minimum"),
    "array": ("maxItems", "minItems"),
}
CHOICES = {"string": str, "number": int | float, "integer": int, "boolean": bool}


def comment(text: str | None, margin: str = "") -> str:
    lines = text.split("\n") if text else []
    return "".join(f"{margin}// {line}\n" if line else "\n" for line in lines)


def notes(schema: Schema | bool, margin: str) -> str:
    """The comments above a type."""
    if isinstance(schema, bool):
        return ""
    kind = schema.get("type")
    is_plain = isinstance(kind, str) and not schema.keys() & {"$ref", "anyOf", "enum"}
    keys = BOUNDS.get(str(kind), ()) if is_plain else ()
    bounds = ", ".join(f"{key}: {schema[key]}" for key in keys if key in schema)
    return comment(schema.get("description"), margin) + (bounds and f"{margin}// {bounds}\n")


def braces(fields: list[str], margin: str) -> str:
    return "{\n" + ",\n".join(fields) + f"\n{margin}}}" if fields else "{}"


def choices(schema: Schema) -> str:
    kinds = schema.get("type", "any")
    if isinstance(kinds, list):
        is_nullable = len(kinds) == 2 and "null" in kinds
        (kinds,) = [kinds[kinds[0] == "null"]] if is_nullable else kinds
    wanted: Any = CHOICES.get(kinds, object)
    if not all(value is None or isinstance(value, wanted) for value in schema["enum"]):
        raise ValueError("a choice is of another type")
    return " | ".join(f'"{v}"' if isinstance(v, str) else str(v) for v in schema["enum"])


class Function:
    def __init__(self) -> None:
        self.definitions: dict[str, Schema] = {}
        self.is_recursive = False

    def reference(self, target: str) -> str:
        if target == "#":
            self.is_recursive = True
            return "parameters"
        name = target.rpartition("/")[2]
        if not target.startswith("#/$defs/") or name not in self.definitions:
            raise ValueError("a reference leads nowhere")
        return name

    def fields(self, schema: Schema, margin: str) -> list[tuple[bool, str]]:
        """Whether each is optional, and its lines."""
        written = []
        for name, field in schema.get("properties", {}).items():
            is_optional = name not in schema.get("required", [])
            lines = notes(field, margin)
            if isinstance(field, dict) and (default := field.get("default")) is not None:
                is_number = isinstance(default, int | float)
                spelled = default if is_number else json.dumps(default, ensure_ascii=False)
                lines += f"{margin}// Default: {spelled}\n"
            lines += f"{margin}{name}{'?' * is_optional}: {self.type_of(field, margin)}"
            written.append((is_optional, lines))
        return written

    def record(self, schema: Schema, margin: str) -> str:
        self.definitions |= schema.get("$defs") or {}
        inner, others = margin + STEP, schema.get("additionalProperties")
        last = []
        if others is not None:
            kind = "never" if others is False else self.type_of(others, inner)
            last.append(f"{inner}[k: string]: {kind}")
        required_first = sorted(self.fields(schema, inner), key=lambda field: field[0])
        return braces([lines for _, lines in required_first] + last, margin)

    def array(self, schema: Schema, margin: str) -> str:
        item, inner = schema.get("items") or True, margin + STEP
        if above := notes(item, inner):
            return f"Array<\n{above}{inner}{self.type_of(item, inner)}\n{margin}>"
        return f"Array<{self.type_of(item, margin)}>"

    def type_of(self, schema: Schema | bool, margin: str) -> str:
        if isinstance(schema, bool) or schema == {}:
            return "null" if schema is False else "any"
        if "$ref" in schema:
            return self.reference(schema["$ref"])
        if "anyOf" in schema:
            return " | ".join(self.type_of(option, margin) for option in schema["anyOf"])
        if "enum" in schema:
            return choices(schema)
        kind = schema["type"]
        if isinstance(kind, list):
            return " | ".join(IN_A_LIST[name] for name in kind)
        if kind in ("object", "array"):
            return (self.record if kind == "object" else self.array)(schema, margin)
        return "number" if kind == "integer" else str(kind)

    def declare(self, function: Schema) -> str:
        parameters = function.get("parameters") or {}
        taken, text = self.record(parameters, ""), ""
        if self.is_recursive:
            fields = [lines for _, lines in self.fields(parameters, STEP)]
            taken, text = "parameters", f"interface parameters {braces(fields, '')}\n"
        for name, schema in list(self.definitions.items()):
            text += comment(schema.get("description"))
            text += f"interface {name} {self.type_of(schema, '')}\n"
        text += comment(function.get("description"))
        return text + f"type {function.get('name', 'function')} = (_: {taken}) => any;\n"


def tool_variables(tools: list[Schema] | None) -> dict[str, Any]:
    tools = json.loads(json.dumps(tools, sort_keys=True))
    try:
        functions = [t.get("function") for t in tools or [] if t.get("type") == "function"]
        declared = "".join(Function().declare(function) for function in functions if function)
    except (AttributeError, LookupError, TypeError, ValueError):
        declared = ""  # a schema that this form cannot say is served as JSON too
    heading = "# Tools\n\n## functions\nnamespace functions {\n"
    return {"tools": tools, "tools_ts_str": declared and f"{heading}{declared}}}\n"}

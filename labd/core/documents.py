"""Reads a plan's YAML or JSON as people mean it, within limits."""

import json
import re
from typing import Any

import yaml

from labd.core.errors import InvalidError, TooLargeError

MAX_BYTES = 4 * 2**20
MAX_DEPTH = 20
MAX_NODES = 500_000
_SURROGATES = re.compile(r"\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}", re.IGNORECASE)
_FENCE = re.compile(r"^```\w*(?=[ \t\r]*$)", re.MULTILINE)
_NO_BREAK_SPACE = "\N{NO-BREAK SPACE}"
_INDENTATION = re.compile(f"^[ {_NO_BREAK_SPACE}]+", re.MULTILINE)


class _Loader(yaml.CSafeLoader):
    """YAML 1.1 would read `22:00` as 1320, `off` as false and `010` as 8; here they stay what they look like."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise InvalidError(f'line {key.start_mark.line + 1}: "{key.value}" is given twice; keep one')
                seen.add(key.value)
        return super().construct_mapping(node, deep)


for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]{0,18})",
    "float": r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))([eE][-+]?[0-9]{1,2})?",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None)


def read_document(data: bytes) -> dict[str, Any]:
    if len(data) > MAX_BYTES:
        raise TooLargeError(f"a plan may have at most {MAX_BYTES // 2**20} MiB")
    try:
        text = data.decode(json.detect_encoding(data))
        # The one thing in JSON that YAML lacks: a character escaped as two halves, as an emoji is.
        text = _SURROGATES.sub(lambda pair: json.loads(f'"{pair[0]}"'), text)
        text = _FENCE.sub("", text)  # From a manual or a chat.
        _check_size(text.replace(_NO_BREAK_SPACE, " "))
        document = yaml.load(_replace_unquoted_no_break_spaces(text), _Loader)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        hint = "; indent with spaces, not tabs" if "\t" in text else ""
        hint += "; start a comment with #, not //" if re.search(r"(^|\s)//", text) else ""
        raise InvalidError(f"{line}this is not valid YAML or JSON: {error.problem}{hint}") from None
    except yaml.YAMLError, UnicodeDecodeError:
        raise InvalidError("this is not UTF-8 text; save it as UTF-8") from None
    if not isinstance(document, dict):
        raise InvalidError('expected fields, one to a line, such as "sweep: {level: [25, 50]}"')
    return document


def _replace_unquoted_no_break_spaces(text: str) -> str:
    """Replace the no-break spaces of text pasted from a web page, except inside quoted and block scalars."""
    if _NO_BREAK_SPACE not in text:
        return text
    text = _INDENTATION.sub(lambda indentation: " " * len(indentation[0]), text)
    spaced_text = text.replace(_NO_BREAK_SPACE, " ")
    parts = []
    index = 0
    for token in yaml.scan(spaced_text, _Loader):
        if isinstance(token, yaml.ScalarToken) and token.style and token.start_mark and token.end_mark:
            start = token.start_mark.index
            if token.style in "|>":
                start += len(spaced_text[start : token.end_mark.index].partition("\n")[0])
            parts += [spaced_text[index:start], text[start : token.end_mark.index]]
            index = token.end_mark.index
    return "".join(parts) + spaced_text[index:]


def _check_size(text: str) -> None:
    """Counts nodes as if aliases were written out, before anything recurses into them."""
    nodes = 0
    opened: list[tuple[str | None, int]] = []
    sizes: dict[str | None, int] = {}
    for event in yaml.parse(text, _Loader):
        if getattr(event, "tag", None):
            raise InvalidError("a plan has no YAML tags; put quotes round a value that starts with !")
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, nodes))
            sizes[event.anchor] = MAX_NODES  # An alias inside its own anchor has no end.
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = nodes - before
        elif isinstance(event, yaml.ScalarEvent) and "\0" in event.value:
            raise InvalidError("a plan cannot hold a NUL character")
        nodes += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(opened) > MAX_DEPTH:
            raise TooLargeError(f"a plan may be nested at most {MAX_DEPTH} deep")
        if nodes > MAX_NODES:
            raise TooLargeError(f"a plan may have at most {MAX_NODES:,} values, with its aliases written out")

"""The base of everything that users type, and its error messages."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from labd.core.errors import InvalidError, nearest

MOST_PROBLEMS = 10
_PLAINER = {
    "missing": "this is needed",
    "model_type": "this needs named fields, as in {name: value}",
    "float_parsing": "write a plain number, with a point for a fraction and no unit",
    **dict.fromkeys(("int_parsing", "int_from_float"), "write a whole number, with no unit"),
}


def spelling(key: object) -> str:
    """One spelling for a field or a choice, however it was typed."""
    return re.sub(r"[-\s]", "_", unicodedata.normalize("NFKC", str(key)).strip().lower().replace("colour", "color"))


def respell(fields: dict[Any, Any]) -> dict[str, Any]:
    spelt: dict[str, Any] = {}
    for key, value in fields.items():
        if spelling(key) in spelt:
            raise ValueError(f'"{spelling(key)}" is given twice; keep one')
        spelt[spelling(key)] = value
    return spelt


def stringify_boolean(value: object) -> object:
    """Return a YAML boolean as "True" or "False", which is the class name that Ultralytics makes of it."""
    return str(value) if isinstance(value, bool) else value


def _listed(value: object) -> object:
    return value if isinstance(value, list) else [value]


T = TypeVar("T")  # Not `type` aliases, which pydantic would name in the API's schema.
OneOrMore = Annotated[list[T], BeforeValidator(_listed)]
Choice = Annotated[T, BeforeValidator(spelling)]


class Schema(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _as_typed(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        known = {field.alias or name for name, field in cls.model_fields.items()}
        given = respell(fields)
        refuse_unknown(given, known)
        return {key: value for key, value in given.items() if value is not None}


def refuse_unknown(given: Iterable[str], known: Iterable[str]) -> None:
    choices = sorted(known)
    unknown = [key for key in given if key not in choices][:MOST_PROBLEMS]
    if unknown:
        raise ValueError("; ".join(f'unknown field "{key[:100]}": {nearest(key, choices)}' for key in unknown))


def validate[M: BaseModel](model: type[M], fields: object, where: str = "", context: dict[str, Any] | None = None) -> M:
    """Build `model`, or say what is wrong with each field. Values are not repeated, since some are secrets."""
    try:
        return model.model_validate(fields, context=context)
    except ValidationError as error:
        problems = []
        for problem in error.errors(include_input=False)[:MOST_PROBLEMS]:
            path = ".".join(str(part) for part in (where, *problem["loc"]) if part not in {"", "[key]"})
            message = problem["msg"].removeprefix("Value error, ")
            if problem["type"] in _PLAINER:
                message = _PLAINER[problem["type"]]
            elif problem["type"] == "extra_forbidden":
                field, above = str(problem["loc"][-1]), (context or {}).get("top_level", ())
                message = (
                    "move this line above the first [table]"
                    if field in above
                    else f"unknown field: {nearest(field, model.model_fields)}"
                )
            problems.append(f"{path}: {message}" if path else message)
        raise InvalidError("\n".join(problems)) from None

"""What a person has put on the bench, and when they must be asked to change it."""

from pydantic import BaseModel

from labd.core.factors import Values, describe, show

UNCHANGED = "unchanged"
"""The kind of event that doubts a set-up."""
_NOTHING = {"none", "no", "off", "false"}
_OF_THE_PATCH = {"target", "position", "patch_x", "patch_y", "size", "size_percent", "patch_px", "distance_px"}
_OF_THE_PATCH |= {"rotation", "rotation_x", "rotation_y", "rotation_z", "axis"}


class Standing(BaseModel):
    """How the rig was left."""

    values: Values = {}
    doubtful: bool = False
    """A change was asked for and never confirmed, or a placement was called wrong."""
    run: int | None = None
    setup: int | None = None
    """With `run`, the block whose reference shows this set-up. None if a person simply declared it."""
    asked: Standing | None = None
    """What will stand once the person confirms."""
    change: str | None = None
    """What the cameras saw, if that is why it is doubtful."""
    declarable: bool = False
    """Set in `asked` if the run only inherits its labels, so that the person may declare another set-up instead."""

    def get_declarable_run(self) -> int | None:
        """Return the id of the run that has asked, if declaring a set-up answers its question."""
        return self.asked.run if self.asked and self.asked.declarable else None


def is_bare(values: Values) -> bool:
    return all(value in _NOTHING for value in values.values())


def without_absent_patch(values: Values) -> Values:
    """No patch has no size or place, so a grid asks for the bare scene once."""
    if values.get("patch") not in _NOTHING:
        return values
    return {name: value for name, value in values.items() if name not in _OF_THE_PATCH}


def of_the_patch(values: Values) -> Values:
    """The part of a set-up that a camera must be able to see."""
    return {name: value for name, value in values.items() if name in {"patch", *_OF_THE_PATCH}}


def instruction(wanted: Values, standing: Standing, placement: int) -> str:
    gone = {name: value for name, value in standing.values.items() if name not in wanted and value not in _NOTHING}
    if "patch" in wanted:  # A size cannot be undone, and with no patch nothing else of it can.
        moot = _OF_THE_PATCH if wanted["patch"] in _NOTHING else {"size"}
        gone = {name: value for name, value in gone.items() if name not in moot}
    # The patch comes first, and a bare number is a size in centimetres.
    wanted_words = describe(
        {name: wanted[name] for name in sorted(wanted, key=lambda name: name != "patch")} | _in_cm(wanted)
    )
    parts = [f"Take away or undo: {describe(gone)}."] if gone else []
    if not wanted:
        parts.append("Leave the scene bare.")
    elif placement > 1:
        parts.append(f"Set up afresh, for placement {placement}: {wanted_words}.")
    elif wanted == standing.values:
        parts.append(f"Check that the bench is still set up as: {wanted_words}.")
    else:
        parts.append(f"Set up: {wanted_words}.")
    return " ".join([*parts, "Then step out of the picture and confirm."])


def build_prompt(required: Values, standing: Standing, placement: int, change: str | None, declarable: bool) -> str:
    """Return `instruction`, preceded by the `change` that the cameras saw and followed by the other answer, if any."""
    sentences = [f"The cameras see a change ({change})."] if change else []
    sentences.append(instruction(required, standing, placement))
    if declarable:
        sentences.append("If it is meant to be otherwise, say so: labd setup --bare, or labd setup FACTOR=VALUE.")
    elif change:
        sentences.append("If that cannot be done, pause or cancel the run.")
    return " ".join(sentences)


def _in_cm(values: Values) -> Values:
    return {"size": f"{show(size)} cm"} if isinstance(size := values.get("size"), float) else {}

"""How runs show themselves in a notebook."""

from html import escape

from labd.core import runs


def as_html(listed: list[runs.Run]) -> str:
    def row(run: runs.Run) -> str:
        done = run.progress
        cells = [run.id, run.rig, run.name, f"{run.kind} (simulated)" if run.simulated else run.kind, run.state]
        bar = f'<td><progress max="{done.steps}" value="{done.steps_ok}"></progress> {done.steps_ok}/{done.steps}</td>'
        more = [f"{run.created_at.astimezone():%Y-%m-%d %H:%M}", ", ".join(run.tags), run.message or ""]
        return "".join([*map(_cell, cells), bar, *map(_cell, more)])

    headings = "".join(
        f'<th style="text-align: left">{name}</th>'
        for name in ("run", "rig", "name", "kind", "state", "steps", "submitted", "tags", "")
    )
    return f"<table><tr>{headings}</tr>{''.join(f'<tr>{row(run)}</tr>' for run in listed)}</table>"


def _cell(value: object) -> str:
    # The classes stop Jupyter from reading dollar signs as mathematics.
    return f'<td class="tex2jax_ignore mathjax_ignore" style="text-align: left">{escape(str(value))}</td>'


class Runs(list[runs.Run]):
    def _repr_html_(self) -> str:
        return as_html(self)

"""`torchdoctor.Report`: the record, with the means to show itself."""

from __future__ import annotations

from torchdoctor.model import report
from torchdoctor.render import text


class Report(report.Report):
    """What torchdoctor found. `str(report)` is the text that it prints."""

    def __str__(self) -> str:
        return text.render(self)

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, str]:
        from torchdoctor.render import markdown  # only a notebook asks

        return {"text/plain": str(self), "text/markdown": markdown.render(self)}

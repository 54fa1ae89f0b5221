"""The Report that the Python API returns, which can print itself. Its public name is `torchdoctor.Report`."""

from __future__ import annotations

from torchdoctor.model.report import Report
from torchdoctor.render import text


class PrintableReport(Report):
    """What torchdoctor found. `str(report)` is the text that it prints."""

    def __str__(self) -> str:
        return text.render(self)

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, str]:
        from torchdoctor.render import markdown  # only a notebook asks

        return {"text/plain": str(self), "text/markdown": markdown.render(self)}

"""Puts the template, the styles, the scripts and the data into one file."""

import base64
import hashlib
import html
from importlib.resources import files
from string import Template

from gputest.records.model import Record
from gputest.reports.page import overview
from gputest.reports.page.benchmarks import benchmarks_data
from gputest.reports.page.cases import cases_data
from gputest.reports.page.details import Details
from gputest.reports.page.findings import debt_data, diagnosis_data
from gputest.reports.page.payload import data_element
from gputest.reports.page.sheets import sheets_of
from gputest.reports.page.timeline import timeline_data
from gputest.reports.screen import harmless

_STYLES = ("theme", "layout", "cases", "charts")
#: They share one scope. Only the last one does anything as it loads.
_SCRIPTS = (
    *("dom", "data", "theme", "search", "overview", "case", "failures"),
    *("matrix", "minimap", "grids", "timeline-drawing", "timeline", "findings", "main"),
)


def page_of(record: Record) -> str:
    sheets = sheets_of(record)
    cases = [case for sheet in sheets for case in sheet.cases]
    details = Details(record, cases)
    verdict = overview.verdict_of(record)
    data = {
        **overview.overview_data(record),
        **cases_data(record, sheets, details),
        "timeline": timeline_data(record, cases),
        "diagnosis": record.diagnosis and diagnosis_data(record.diagnosis),
        "debt": record.debt and debt_data(record, record.debt),
        "benchmarks": benchmarks_data(record),
    }
    blocks = [data_element("run", data)]
    blocks += [data_element(f"details-{at}", chunk) for at, chunk in enumerate(details.chunks)]
    style = "\n".join(_asset(f"{name}.css") for name in _STYLES)
    script = "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)
    return Template(_asset("page.html")).substitute(
        title=html.escape(harmless(f"{verdict.word}: {verdict.counts} · gputest")),
        style=style,
        style_hash=_hash(style),
        script=script,
        script_hash=_hash(script),
        data="\n".join(blocks),
    )


def _asset(name: str) -> str:
    return (files("gputest.reports.page") / "assets" / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()

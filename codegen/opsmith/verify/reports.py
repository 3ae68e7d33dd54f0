"""Findings as JSON, as JUnit XML and as lines for a terminal."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from xml.etree import ElementTree

from opsmith.verify.findings import Finding

_KEYS = ("op", "gradient", "source", "verdict", "counterexample", "warnings")
_OPTIONAL_KEYS = ("modes", "reason", "expect")
_NOT_IN_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def noteworthy(findings: Sequence[Finding]) -> list[Finding]:
    """All but the derivations that passed and have a formula's finding to stand for them."""
    documented = {finding.label for finding in findings if finding.is_formula}
    return [f for f in findings if not (f.is_derivation and f.passes() and f.label in documented)]


def as_json(findings: Sequence[Finding]) -> str:
    rows = []
    for finding in noteworthy(findings):
        values = asdict(replace(finding, difference=None)) | {"expect": "wrong" * finding.expected_wrong}
        rows.append({key: values[key] for key in _KEYS} | {k: values[k] for k in _OPTIONAL_KEYS if values[k]})
    return json.dumps(rows, indent=2, allow_nan=False)


def as_junit(findings: Sequence[Finding], strict: bool) -> str:
    failures = sum(not finding.passes(strict) for finding in findings)
    totals = {"tests": str(len(findings)), "failures": str(failures), "errors": "0"}
    suites = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(suites, "testsuite", totals, name="opsmith verify")
    for finding in findings:
        case = ElementTree.SubElement(
            suite, "testcase", classname=finding.label, name=f"{finding.gradient}: {finding.source}"
        )
        if finding.location:
            case.attrib |= {"file": finding.location.file, "line": str(finding.location.line)}
        text = "\n".join([finding.verdict, *finding.details()])
        if finding.passes(strict):
            ElementTree.SubElement(case, "system-out").text = text
        else:
            ElementTree.SubElement(case, "failure", message=finding.verdict).text = text
    ElementTree.indent(suites)
    document = ElementTree.tostring(suites, encoding="unicode")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{_NOT_IN_XML.sub("?", document)}\n'


def _remark(finding: Finding) -> str:
    return " as expected" if finding.expected_wrong and finding.passes() else ""


def as_lines(findings: Sequence[Finding]) -> Iterator[str]:
    for finding in noteworthy(findings):
        source = " ".join(finding.source.split())
        yield f"{finding.verdict:<9} {finding.label} {finding.gradient} ({source}){_remark(finding)}"
        yield from (f"{'':<11} {line}" for line in finding.details())


def summary(findings: Sequence[Finding], strict: bool) -> str:
    counts = Counter(f.verdict + _remark(f) for f in findings if f.is_formula)
    verdicts = ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common()) or "no formulas"
    derived = [finding.passes() for finding in findings if finding.is_derivation]
    failures = sum(not finding.passes(strict) for finding in findings)
    warned = sum(len(finding.warnings) for finding in findings if finding.is_forward)
    ending = f" {warned} float warning{'s' * (warned > 1)}." if warned else ""
    ending += f" {failures} failed." if failures else ""
    matches = f"{sum(derived)} of {len(derived)} derived gradients match numeric differentiation"
    return f"{verdicts}; {matches}.{ending}"

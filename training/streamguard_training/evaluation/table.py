"""Reports as text."""

from collections.abc import Iterator, Sequence

from streamguard.output.text import printable
from streamguard_training.evaluation.figures import Report

MEASURES = {
    "eer": "EER %",
    "min_dcf": "minDCF",
    "act_dcf": "actDCF",
    "cllr": "Cllr",
    "ece": "ECE",
    "min_tdcf_2019": "min t-DCF, 2019",
    "min_tdcf": "min t-DCF",
}
NOTES = {
    "genuine_flagged": "{:.1f} % of genuine clips flagged",
    "genuine_cleared": "{:.1f} % of genuine clips labelled genuine",
    "spoof_flagged": "{:.1f} % of spoofs flagged",
    "spoof_cleared": "{:.1f} % of spoofs labelled genuine",
    "without_speech": "{:.0f} clips without speech, scored 0",
    "scores_without_key": "{:.0f} scores without a key, left out",
    "multiply_adds_per_s": "{:,.0f} multiply-adds for each second of audio",
}


def lines(reports: Sequence[Report]) -> Iterator[str]:
    for report in reports:
        yield f"{printable(report['name'])}: {report['genuine']} genuine, {report['spoof']} spoofs"
        for key, title in MEASURES.items():
            if key in report:
                digits = 4 if key == "eer" else 5
                yield f"  {title:16}{report[key]:9.{digits}f}{_interval(report, key, digits - 2)}"
        for key, note in NOTES.items():
            if key in report and (report[key] or "%" in note):
                yield f"  {note.format(report[key])}"
        for column, groups in report["by"].items():
            yield f"\n  {printable(column):24} genuine  spoofs  minDCF   EER %"
            for value, group in groups.items():
                yield (
                    f"  {printable(value):24} {group['genuine']:7} {group['spoof']:7} "
                    f"{group['min_dcf']:7.3f} {group['eer']:7.2f}{_interval(group, 'eer', 2)}"
                )
        yield ""
    if len(reports) > 1:
        yield "Ranking, by composite (lower is better)"
        yield from (f"  {each['composite']:.3f}  {printable(each['name'])}" for each in reports)


def _interval(figures: Report, key: str, digits: int) -> str:
    bounds = figures["intervals"].get(key)
    return f"  ({bounds[0]:.{digits}f} to {bounds[1]:.{digits}f})" if bounds else ""

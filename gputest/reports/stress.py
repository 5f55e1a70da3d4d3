"""How often each case failed under `--stress`."""

from gputest.quantities import plural
from gputest.records.model import Record
from gputest.reports.screen import Screen


def show_failure_rates(screen: Screen, record: Record) -> None:
    rates = {each.nodeid: each.stress for each in record.tests if each.stress and each.stress[1]}
    failing = {nodeid: rate for nodeid, rate in rates.items() if rate[0]}
    steady = f"{plural(len(rates) - len(failing), 'case')} never failed"
    screen.field("Stress", f"{plural(record.options.stress, 'round')}; {steady}")
    for nodeid, (failed, ran) in sorted(failing.items(), key=lambda each: -each[1][0] / each[1][1]):
        screen.line(f"  {failed / ran:6.1%}  {failed:,} of {ran:,}  {nodeid}", whole=True)

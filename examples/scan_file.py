"""Print a recording's verdicts and summary: python examples/scan_file.py [FILE]"""

import sys
from pathlib import Path

import streamguard

path = sys.argv[1] if len(sys.argv) > 1 else Path(__file__).with_name("synthetic.flac")
scan = streamguard.load().scan(path)
for verdict in scan:
    print(f"{verdict.end_s:5.1f} s  {verdict.label}")
for summary in scan.summaries:
    print(f"channel {summary.channel}: {summary.label}")

"""Text files of rows, as people and challenge organisers save them."""

import csv
import gzip
import io
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from streamguard.errors import TrainingError

Row = dict[str, str]
LINES_BEFORE_HEADER = 50


def read_text(path: Path) -> str:
    try:
        with (gzip.open if path.suffix == ".gz" else open)(
            path, "rt", encoding="utf-8-sig"
        ) as file:
            return str(file.read())
    except (OSError, EOFError) as error:
        reason = getattr(error, "strerror", None) or "it is damaged"
        raise TrainingError(f"{path}: {reason}; give the path of a text or CSV file") from error
    except UnicodeError as error:
        raise TrainingError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from error


def headed_rows(
    path: Path, text: str, needed: Mapping[str, Sequence[str]], exact: bool = False
) -> list[tuple[int, Row]] | None:
    """The numbered rows under the first line that has one of the spellings of each needed
    column, which is then also given under its key. None if there is no such line.

    With `exact` a row may have no further cells, as an unquoted decimal comma would give it.
    """
    for delimiter in ",;\t ":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            for _, cells in zip(range(LINES_BEFORE_HEADER), reader, strict=False):
                header = [cell.strip().lower() for cell in cells]
                found = {key: [s for s in names if s in header] for key, names in needed.items()}
                if all(found.values()):
                    break
            else:
                continue
            rows = []
            for cells in reader:
                cells = [cell.strip() for cell in cells]
                if exact and any(cells[len(header) :]):
                    raise csv.Error(f"more cells than columns; quote any that hold {delimiter!r}")
                if any(cells):
                    row = dict.fromkeys(header, "") | dict(zip(header, cells, strict=False))
                    rows.append((reader.line_num, row | {k: row[s[0]] for k, s in found.items()}))
        except csv.Error as error:
            raise TrainingError(f"{path}, line {reader.line_num}: {error}") from error
        return rows
    return None


def bare_rows(text: str) -> Iterator[tuple[int, list[str]]]:
    """The numbered lines of a file with no header, split at spaces."""
    for number, line in enumerate(text.splitlines(), 1):
        if (cells := line.split()) and not line.startswith("#"):
            yield number, cells

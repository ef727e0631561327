"""Where a report's pages go: one file, an index with a folder beside it, or a ZIP archive."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile

PAGE_NAME = re.compile(r"[0-9a-f]{16}\.html")
MARK_BYTES = 1024  # from either end of a report, within which it names its scan


class Destination:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.is_archive = path.suffix.lower() == ".zip"
        self.index = "index.html" if self.is_archive else path.name
        self.folder = "pages" if self.is_archive else f"{path.stem}-pages"

    @property
    def paths(self) -> list[Path]:
        return [self.path] if self.is_archive else [self.path, self.path.with_name(self.folder)]

    def belongs_to(self, scan_id: str) -> bool:
        """Whether what is there is a report of this scan."""
        if not self.path.is_file():
            return False
        with self.path.open("rb") as file:
            file.seek(max(self.path.stat().st_size - MARK_BYTES, 0) if self.is_archive else 0)
            return scan_id.encode() in file.read(MARK_BYTES)

    @contextmanager
    def replacing(self, scan_id: str) -> Iterator[Path]:
        """A folder to write in. An earlier report stays whole until the new one is."""
        with TemporaryDirectory(prefix=".report-", dir=self.path.parent) as name:
            yield (draft := Path(name))
            pages = sorted((draft / self.folder).glob("*"))
            if self.is_archive:
                with ZipFile(finished := draft / "report.zip", "w", ZIP_DEFLATED) as archive:
                    archive.comment = scan_id.encode()
                    for page in (draft / self.index, *pages):
                        archive.write(page, page.relative_to(draft))
            else:
                finished = draft / self.index
                self._replace_pages(pages)
            if self.path.is_file():
                shutil.copymode(self.path, finished)
            finished.replace(self.path)

    def _replace_pages(self, pages: list[Path]) -> None:
        """Files that are not pages of ours are left alone."""
        folder = self.path.with_name(self.folder)
        for old in [page for page in folder.glob("*") if PAGE_NAME.fullmatch(page.name)]:
            old.unlink()
        if pages:
            folder.mkdir(exist_ok=True)
            for page in pages:
                shutil.move(page, folder / page.name)
        elif folder.is_dir() and not folder.is_symlink() and not any(folder.iterdir()):
            folder.rmdir()

"""Files out of public git repositories."""

import io
import subprocess
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from streamguard.errors import TrainingError
from streamguard_training.console import console

FILES_PER_CALL = 200  # bounds the memory


class Clone:
    """A GitHub repository in `folder`/owner+name, cloned there if it is missing."""

    def __init__(self, repo: str, folder: Path) -> None:
        self._path = folder / repo.replace("/", "+")
        if not self._path.exists():
            console.print(f"Cloning {repo}")
            folder.mkdir(parents=True, exist_ok=True)
            url = f"https://github.com/{repo}.git"
            _git(f"cannot clone {repo}", "clone", "--bare", "--quiet", url, self._path)

    def read(self, name: str) -> bytes:
        """A file by its blob's hash, or as commit:path."""
        return next(self.read_all([name]))

    def read_all(self, names: Sequence[str]) -> Iterator[bytes]:
        rest = iter(names)
        while some := list(islice(rest, FILES_PER_CALL)):
            replies = io.BytesIO(self._run("cat-file", "--batch", lines=some))
            for name in some:
                size = replies.readline().split()[-1]
                if not size.isdigit():
                    raise TrainingError(f"{self._path} lacks {name}")
                yield replies.read(int(size) + 1)[:-1]

    def names(self, folder: str) -> list[str]:
        """Of the files in commit:path."""
        return self._run("ls-tree", "--name-only", folder).decode().splitlines()

    def _run(self, *arguments: str, lines: Sequence[str] = ()) -> bytes:
        return _git(f"cannot read {self._path}", "-C", self._path, *arguments, lines=lines)


def _git(failure: str, *arguments: str | Path, lines: Sequence[str] = ()) -> bytes:
    given = "".join(f"{line}\n" for line in lines).encode()
    result = subprocess.run(["git", *arguments], capture_output=True, input=given)
    if result.returncode:
        reason = result.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise TrainingError(f"{failure} ({reason})")
    return result.stdout

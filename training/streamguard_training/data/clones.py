"""Files out of public git repositories."""

import subprocess
from pathlib import Path

from streamguard.errors import TrainingError
from streamguard_training.console import console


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
        return _git(f"{self._path} lacks {name}", "-C", self._path, "cat-file", "blob", "--", name)


def _git(failure: str, *arguments: str | Path) -> bytes:
    result = subprocess.run(["git", *arguments], capture_output=True, stdin=subprocess.DEVNULL)
    if result.returncode:
        reason = result.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise TrainingError(f"{failure} ({reason})")
    return result.stdout

"""Where training reports progress: standard error, with paths printed as plain text."""

from rich.console import Console

console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)

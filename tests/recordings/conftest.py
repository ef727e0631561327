import pytest
from typer.testing import CliRunner

from streamguard.cli import app, options


@pytest.fixture(scope="session")
def scan(detector):
    """`streamguard scan` in this process, with a model that is already loaded."""
    load = options.load_detector

    def run(*words, engine=detector):
        def loaded(model, *rest):
            return engine if model == options.default_model() else load(model, *rest)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(options, "load_detector", loaded)
            return CliRunner().invoke(app, ["scan", *map(str, words)], catch_exceptions=False)

    return run

import pytest

from hanging_sheet import hanging


@pytest.fixture
def open_app(open_window):
    return lambda scene=None, *arguments, **keys: open_window(scene or hanging(), *arguments, **keys)


@pytest.fixture
def user(open_app):
    return open_app()

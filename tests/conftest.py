import os
import sys

import pytest


@pytest.fixture(scope="session")
def opengl():
    """Skips a test on a machine without OpenGL, except in CI, which must never pass by skipping."""
    from drapelab.app.errors import MissingPrerequisiteError
    from drapelab.app.render.context import offscreen_context

    try:
        offscreen_context().release()
    except MissingPrerequisiteError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))
    if sys.platform == "linux":
        import pyglet

        pyglet.options.headless = True

"""The red sheet that the window's tests pull at, and how to find it in a picture."""

import numpy as np

from drapelab import Scene

SIDE = 12
CORNER = SIDE * SIDE - 1
SKY = (1050, 150)
SHEET = {
    "name": "sheet",
    "resolution": SIDE,
    "position": [0, 1, 0],
    "rotation": [90, 0, 0],
    "pins": [{"box": [[-1, 1.49, -1], [1, 2, 1]]}],
}
CAMERA = {"yaw": 0, "pitch": 0, "target": [0, 0.9, 0], "radius": 1.1}


def hanging(**keys):
    sheet, floor = SHEET | {"colour": "#c02020"}, {"name": "floor", "shape": "plane"}
    return Scene(**{"cloth": [sheet], "collider": [floor], "world": {"drag": 8}, "camera": CAMERA} | keys)


def in_pane(user, image, pane=0):
    x, y, width, height = user.workspace.panes[pane][1].rect
    return image[y : y + height, x : x + width]


def red(image):
    return (image[..., 0] > 1.3 * image[..., 2] + 10) & (image[..., 1] < 1.15 * image[..., 2])


def red_around(image, at, reach=25):
    x, y = np.rint(at).astype(int)
    return red(image[y - reach : y + reach, x - reach : x + reach]).any()

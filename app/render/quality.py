"""The two levels of rendering quality."""

from typing import NamedTuple


class Quality(NamedTuple):
    """The sizes of the shadow and ground maps in texels, and the samples that each pixel takes."""

    samples: int  # of multisampling; with none, edges are smoothed afterwards
    shadow_size: int
    shadow_taps: int
    ground_size: int
    ground_taps: int


FINE = Quality(samples=4, shadow_size=2048, shadow_taps=24, ground_size=384, ground_taps=64)
FAST = Quality(samples=0, shadow_size=512, shadow_taps=3, ground_size=112, ground_taps=16)  # for software

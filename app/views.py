"""The ways to look at a body. Each turns positions into shapes for the renderer, with no OpenGL."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from drapelab.app import colours
from drapelab.app.figure import COLLIDER_COLOUR, Figure, Skin, vertex_normals
from drapelab.scenes.mesh.topology import surface
from drapelab.solver.engine import Engine
from drapelab.solver.gpu.coverage import MOST_ROWS
from drapelab.solver.methods.newton.reference import Reference
from drapelab.solver.model.colliders import Collider
from drapelab.solver.model.model import Model

if TYPE_CHECKING:
    from drapelab.solver.gpu.device import DeviceArray

STRAIN_DECADES = (-2, 2)  # %, the same in every pane and scene
_SHRINK = 0.72  # of an element about its centre, so that its neighbours show
_CONTACT = colours.from_hex("#3dffd0")
_PIN, _STEEL = colours.from_hex("#ffd166"), colours.from_hex("#aab2c0")


class Surface(NamedTuple):
    skin: Skin
    vertices: "np.ndarray | DeviceArray"  # (n, 9) float32 position, normal and paint

    @property
    def array(self) -> np.ndarray:
        return self.vertices if isinstance(self.vertices, np.ndarray) else self.vertices.read()


class Legend(NamedTuple):
    title: str
    swatches: np.ndarray  # (n, 3), left to right
    ticks: tuple[str, ...]  # evenly spaced; none when the swatches are classes


class Field(NamedTuple):
    """A quantity to colour the bodies by, on a logarithmic scale."""

    title: str
    values: np.ndarray  # for each row of the state
    decades: tuple[int, int]


@dataclass
class Drawing:
    """Capsules are rows of start, end, radius and paint, listed by the mesh that draws them."""

    surfaces: list[Surface] = field(default_factory=list)
    capsules: dict[str, list[np.ndarray]] = field(default_factory=dict)
    legend: Legend | None = None
    textured: bool = True

    def add_surface(self, skin: Skin, x: np.ndarray, paint: np.ndarray) -> None:
        vertices = np.empty((len(skin.rows), 9), np.float32)
        vertices[:, :3] = points = skin.gather(x)
        vertices[:, 3:6], vertices[:, 6:] = vertex_normals(points, skin.triangles), paint
        self.surfaces.append(Surface(skin, vertices[skin.seams[0]] if skin.seams else vertices))

    def add_capsules(
        self, mesh: str, start: np.ndarray, end: np.ndarray, radius: float | np.ndarray, paint: np.ndarray
    ) -> None:
        rows = np.empty((len(start), 10), np.float32)
        rows[:, :3], rows[:, 3:6], rows[:, 6], rows[:, 7:] = start, end, radius, paint
        self.capsules.setdefault(mesh, []).append(rows)

    def add_shells(self, shells: dict[int, Skin], colliders: Sequence[Collider], x: np.ndarray) -> None:
        for index, skin in shells.items():
            if colliders[index].visible:
                self.add_surface(skin, x, colours.from_hex(colliders[index].colour or COLLIDER_COLOUR))

    def add_links(self, model: Model, x: np.ndarray, size: float) -> None:
        """Spans, a cord for each distance joint, and a stud for any other joint of a rigid body."""
        for span, (start, end) in zip(
            model.spans().values(), model.span_ends()[:, 0].reshape(-1, 2), strict=True
        ):
            if span.visible:
                paint = colours.from_hex(span.colour or COLLIDER_COLOUR)
                self.add_capsules("round", x[[start]], x[[end]], span.radius, paint)
        for joint in model.joints:
            if joint.law.kind == "distance":
                self.add_capsules(
                    "round", model.locate(joint.body, x), model.locate(joint.to, x), 0.003 * size, _STEEL
                )
            elif joint.body.vertices is None:
                at = model.locate(joint.body, x)
                self.add_capsules("round", at, at, 0.008 * size, _STEEL)

    def add_ghost(self, figures: list[Figure], x: np.ndarray) -> None:
        paint = colours.from_hex(Reference.colour)
        for figure in figures:
            if figure.skin:
                self.add_surface(figure.ghost, x, paint)
            else:
                start, end = x[figure.edges.T]
                self.add_capsules("cord", start, end, 0.3 * figure.rope_radius, paint)

    def add_contacts(self, points: np.ndarray, spacing: float) -> None:
        self.add_capsules("mark", points, points, 0.2 * spacing, _CONTACT)

    def add_body(self, figure: Figure, x: np.ndarray, paint: np.ndarray) -> None:
        """`paint` has a colour for each row of the state, or is one colour broadcast over them."""
        if figure.cords is not None:
            start, end = figure.cords.T
            self.add_capsules("cord", x[start], x[end], 0.7 * figure.rope_radius, paint[end])
            return
        if figure.skin:
            self.add_surface(figure.skin, x, figure.skin.gather(paint) if paint.strides[0] else paint[0])
            return
        start, end = figure.edges.T
        chain = not figure.body.material.bend  # type: ignore[attr-defined]
        self.add_capsules("round", x[start], x[end], figure.rope_radius * (0.4 if chain else 1), paint[end])
        if chain:
            beads = figure.body.rows
            self.add_capsules("round", x[beads], x[beads], figure.rope_radius * 1.2, paint[beads])


def _surface(drawing: Drawing, engine: Engine, figures: list[Figure], x: np.ndarray) -> None:
    for figure in figures:
        if engine.resident and (skin := figure.skin):
            shape = skin.rows, skin.weights, skin.triangles, skin.seams[0] if skin.seams else None
            drawing.surfaces.append(Surface(skin, engine.surface(skin, figure.paint, *shape)))
        else:
            drawing.add_body(figure, x, np.broadcast_to(figure.paint, x.shape))


def _wireframe(drawing: Drawing, engine: Engine, figures: list[Figure], x: np.ndarray) -> None:
    for figure in figures:
        start, end = x[figure.edges.T]
        drawing.add_capsules("wire", start, end, 0.02 * figure.spacing, 0.3 + 0.7 * figure.paint)


def _particles(drawing: Drawing, engine: Engine, figures: list[Figure], x: np.ndarray) -> None:
    for figure in figures:
        points = x[figure.body.rows]
        drawing.add_capsules("dot", points, points, 0.25 * figure.spacing, 0.2 + 0.8 * figure.paint)


def _paint_field(drawing: Drawing, figures: list[Figure], x: np.ndarray, field: Field) -> None:
    low, high = field.decades
    paint = colours.ramp((np.log10(field.values + 1e-300) - low) / (high - low))
    for figure in figures:
        drawing.add_body(figure, x, paint)
    decades = range(low, high + 1, 1 if high - low < 6 else 2)
    ticks = tuple(f"{10.0**decade:g}" if abs(decade) < 3 else f"1e{decade}" for decade in decades)
    drawing.legend = Legend(field.title, colours.RAMP[::8], ticks)


def _strain(drawing: Drawing, engine: Engine, figures: list[Figure], x: np.ndarray) -> None:
    _paint_field(
        drawing,
        figures,
        x,
        Field("Edge strain, %", 100 * engine.strain.at_particles(engine.state.x), STRAIN_DECADES),
    )


def _colour_classes(drawing: Drawing, engine: Engine, figures: list[Figure], x: np.ndarray) -> None:
    classes = [engine.method.colour_classes(figure.body) for figure in figures]
    palette = colours.distinct(max(numbers.max() for _, numbers in classes) + 1)
    for figure, (rows, numbers) in zip(figures, classes, strict=True):
        corners, paint = x[rows], palette[numbers]
        corners += (corners.mean(axis=1, keepdims=True) - corners) * (1 - _SHRINK)
        if rows.shape[1] <= 2:
            mesh, radius = ("dot", 0.33) if rows.shape[1] == 1 else ("wire", 0.1)
            drawing.add_capsules(mesh, corners[:, 0], corners[:, -1], radius * figure.spacing, paint)
            continue
        faces = np.arange(3) if rows.shape[1] == 3 else surface(np.arange(4)[None]).ravel()
        skin = Skin.loose((np.arange(len(rows))[:, None] * rows.shape[1] + faces).ravel())
        drawing.add_surface(skin, corners.reshape(-1, 3), np.repeat(paint, len(faces), axis=0))
    members = "vertices" if classes[0][0].shape[1] == 1 else "elements"
    drawing.legend = Legend(f"{len(palette)} colours of {members}", palette, ())


class View(NamedTuple):
    draw: Callable[[Drawing, Engine, list[Figure], np.ndarray], None]
    help: str


VIEWS = {
    "surface": View(_surface, "The bodies as they would look. The check shows stretch."),
    "wireframe": View(_wireframe, "Every edge of the mesh."),
    "particles": View(_particles, "The vertices, which carry the mass."),
    "strain": View(_strain, "|length / rest length − 1|, averaged over the edges at each vertex."),
    "classes": View(_colour_classes, "Colour classes: what shares a colour is solved at the same time."),
}


def needs_rows(view: str, figures: list[Figure]) -> bool:
    """Whether a frame on the GPU must be read back to be drawn."""
    skins = (figure.skin for figure in figures if figure.skin)
    is_plain = view == "surface" and all(figure.cords is None for figure in figures)
    return not is_plain or any(len(skin.pattern) > MOST_ROWS for skin in skins)


def draw(view: str, engine: Engine, figures: list[Figure], x: np.ndarray, field: Field | None) -> Drawing:
    """The bodies, their pins and their weights. A field takes the place of the surface's own colours."""
    drawing = Drawing()
    if figures and field and view == "surface":
        _paint_field(drawing, figures, x, field)
    elif figures:
        VIEWS[view].draw(drawing, engine, figures, x)
    for rigid in engine.model.rigids:
        if engine.host_state.pinned[rigid.first]:
            drawing.add_capsules("mark", x[rigid.rows], x[rigid.rows], 0.3 * rigid.shape.depth, _PIN)
    for figure in figures:
        points, pinned = x[figure.body.rows], engine.host_state.pinned[figure.body.rows]
        drawing.add_capsules("round", points[pinned], points[pinned], figure.pin_radius, _PIN)
        weights = points[figure.weighted]
        drawing.add_capsules("round", weights, weights, figure.weight_radii, _STEEL)
    return drawing

"""Writes a USD stage, with a time sample for each frame."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from pxr import Gf, Sdf, Tf, Usd, UsdGeom, UsdShade, Vt

from drapelab.app.export.parts import ExportedPart, parts_of, spelt_names
from drapelab.app.export.source import ExportSource

_FLUSHED_BYTES = 8 << 20  # a binary stage lets go of the samples that it has saved


def _vectors(values: np.ndarray) -> Vt.Vec3fArray:
    return Vt.Vec3fArray.FromNumpy(values.astype(np.float32))


def _integers(values: np.ndarray) -> Vt.IntArray:
    return Vt.IntArray.FromNumpy(values.astype(np.int32).ravel())


def _bind_texture(stage: Usd.Stage, prim: UsdGeom.PointBased, image: str) -> None:
    types = Sdf.ValueTypeNames
    material = UsdShade.Material.Define(stage, prim.GetPath().AppendChild("material"))
    kinds = "UsdPrimvarReader_float2", "UsdUVTexture", "UsdPreviewSurface"
    reader, texture, surface = shaders = [
        UsdShade.Shader.Define(stage, material.GetPath().AppendChild(kind)) for kind in kinds
    ]
    for shader, kind in zip(shaders, kinds, strict=True):
        shader.CreateIdAttr(kind)
    reader.CreateInput("varname", types.String).Set("st")
    texture.CreateInput("file", types.Asset).Set(f"./{image}")
    texture.CreateInput("st", types.Float2).ConnectToSource(reader.CreateOutput("result", types.Float2))
    colour = texture.CreateOutput("rgb", types.Float3)
    surface.CreateInput("diffuseColor", types.Color3f).ConnectToSource(colour)
    material.CreateSurfaceOutput().ConnectToSource(surface.CreateOutput("surface", types.Token))
    UsdShade.MaterialBindingAPI.Apply(prim.GetPrim()).Bind(material)


def _define(stage: Usd.Stage, part: ExportedPart, name: str, path: Path, index: int) -> UsdGeom.PointBased:
    """Creates a part's prim, with all that does not change from frame to frame."""
    where = f"/Scene/{name}"
    counts = _integers(np.full(len(part.cells), part.cells.shape[1]))
    if part.is_lines:
        prim = UsdGeom.BasisCurves.Define(stage, where)
        prim.CreateTypeAttr("linear")
        prim.CreateCurveVertexCountsAttr(_integers(np.array([len(run) + 1 for run in _runs(part.cells)])))
        prim.CreateWidthsAttr([part.track.thickness])
        prim.SetWidthsInterpolation("constant")
    else:
        prim = UsdGeom.Mesh.Define(stage, where)
        prim.CreateFaceVertexCountsAttr(counts)
        prim.CreateFaceVertexIndicesAttr(_integers(part.cells))
        prim.CreateSubdivisionSchemeAttr("none")
        prim.CreateDoubleSidedAttr(True)
    prim.GetPrim().SetDisplayName(part.name)
    prim.CreateDisplayColorAttr(_vectors(part.track.colour[None] ** 2.2))
    if part.texture:
        uv = UsdGeom.PrimvarsAPI(prim).CreatePrimvar("st", Sdf.ValueTypeNames.TexCoord2fArray, "faceVarying")
        uv.Set(Vt.Vec2fArray.FromNumpy(part.texture.uv.reshape(-1, 2).astype(np.float32)))
    if png := part.png():
        path.with_name(image := f"{path.stem}_texture{index}.png").write_bytes(png)
        _bind_texture(stage, prim, image)
    if part.local is not None:
        prim.CreatePointsAttr(_vectors(part.local))
        prim.AddTransformOp()
    return prim


def _runs(links: np.ndarray) -> list[np.ndarray]:
    """Splits a rope's links into its unbroken lengths."""
    return np.split(links, np.flatnonzero(links[1:, 0] != links[:-1, 1]) + 1)


def _sample(prim: UsdGeom.PointBased, part: ExportedPart, frame: int) -> int:
    """Sets a prim's points or pose at a frame, and returns about how many bytes that added."""
    present = part.presence
    if not present.all() and (frame == 0 or present[frame] != present[frame - 1]):
        prim.GetVisibilityAttr().Set("inherited" if present[frame] else "invisible", frame)
    if (rows := part.points(frame) if part.local is None else part.frame(frame)) is None:
        return 0
    if part.local is not None:
        matrix = np.column_stack([np.vstack([rows[1:] - rows[0], rows[0]]), [0, 0, 0, 1]])
        prim.GetOrderedXformOps()[0].Set(Gf.Matrix4d(matrix), frame)
        return matrix.nbytes
    if part.is_lines:
        rows = rows[np.concatenate([np.append(run[:, 0], run[-1, 1]) for run in _runs(part.cells)])]
    prim.GetPointsAttr().Set(_vectors(rows), frame)
    return rows.nbytes // 2


def write_usd(source: ExportSource, path: Path) -> Iterator[float]:
    """Raises OSError, as the other writers do, for a full disk or a name that USD cannot use."""
    try:
        yield from _write_stage(source, path)
    except UnicodeEncodeError:
        raise OSError("USD needs a path in UTF-8") from None
    except Tf.ErrorException as error:
        raise OSError(" ".join(error.args[0].commentary.split())) from None


def _write_stage(source: ExportSource, path: Path) -> Iterator[float]:
    stage, frames, unsaved = Usd.Stage.CreateNew(str(path)), len(source.times), 0
    stage.SetDefaultPrim(UsdGeom.Xform.Define(stage, "/Scene").GetPrim())
    UsdGeom.SetStageUpAxis(stage, "Y")
    UsdGeom.SetStageMetersPerUnit(stage, 1)
    rate = round((frames - 1) / (source.times[-1] - source.times[0]), 6) if frames > 1 else 60
    stage.SetTimeCodesPerSecond(rate)
    stage.SetFramesPerSecond(rate)
    stage.SetStartTimeCode(0)
    stage.SetEndTimeCode(frames - 1)
    parts = parts_of(source, colliders=True)
    names = spelt_names(parts, Tf.MakeValidIdentifier)
    prims = {part: _define(stage, part, names[part], path, index) for index, part in enumerate(parts)}
    for frame in range(frames):
        unsaved += sum(_sample(prim, part, frame) for part, prim in prims.items())
        if unsaved > _FLUSHED_BYTES and path.suffix.lower() != ".usda":
            unsaved = 0
            stage.Save()
        yield frame / frames
    stage.Save()

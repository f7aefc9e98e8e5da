"""The contact term: deformable bodies against colliders, against each other and against themselves."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import cast

import numpy as np

from drapelab.solver.collision.detector import Detector
from drapelab.solver.collision.distance_fields import bodies_met
from drapelab.solver.collision.intersections import IntersectionTest, describe_intersections, separating_nudge
from drapelab.solver.collision.parts import has_pairs
from drapelab.solver.model.state import Crossings, History
from drapelab.solver.simd.kernel import with_arrays
from drapelab.solver.simd.memory import Rows, SavedTable, allocate, copy_rows, interleave
from drapelab.solver.simd.program import Program
from drapelab.solver.simd.records import Records
from drapelab.solver.terms.base import Potential, Term, TermContext
from drapelab.solver.terms.contact import field_blocks, fields, pair_blocks, pairs
from drapelab.solver.terms.contact.field_potential import FieldPotential
from drapelab.solver.terms.contact.history import FieldHistory, PairHistory
from drapelab.solver.terms.contact.watch import Findings, Watch
from drapelab.solver.terms.tuning import SEPARATION_SPEED
from drapelab.solver.terms.vertex_blocks import BlockLayout, ExternalBlocks

RECHECK_FRAMES = 5  # Overlaps with distance fields are tested again every so many frames.
_OUT_OF_REACH = -1e30  # m: as a vertex's half thickness, it keeps the vertex from ever meeting a collider


class Contact(Term):
    """Vertices meet colliders' distance fields in SIMD lanes. Everything else is a list of pairs."""

    sees_every_frame = True  # whether the state has all the positions at the end of each frame

    def __init__(self, context: TermContext) -> None:
        super().__init__(context)
        model, state = self.model, self.state
        self._x, self._v, self._before = (rows[model.body_rows] for rows in (state.x, state.v, state.before))
        self._bounces = model.has_restitution
        self._met = bodies_met(model)
        self._surfaces = self._surface_tables()
        self._colliders = {index: self._field_collider(index) for index in self._surfaces}
        self._totals: dict[int, np.ndarray] = {}  # For each collider, the projections' corrections so far.
        # For each collider, the multipliers that kernels update.
        self._multipliers: dict[int, SavedTable] = {}
        self._hard_forces: dict[int, np.ndarray] = {}  # For each collider, the forces of the latest sweep.
        self._sorted_pairs: pair_blocks.PairBlocks | None = None
        self._corner_lists: dict[int, int] = {}  # The number of each list in those, by its first group.
        self.has_pairs, self._finds_pairs = self._needs_pairs(), False
        self._crossings, self._nudge = state.intersecting or Crossings(), np.zeros(4)
        if self.has_pairs:
            self._detector = context.cached(Detector)
            self._detector.start(model, state.x, context.new_program().threads)
            self._test = IntersectionTest(model, self._detector, 1 / context.budget.fps, context.new_program)
            if state.intersecting is None:
                self._crossings = self._first_crossings()
            self._detector.exempt(self._crossings)
        self._watch = Watch(context, self._met, self.has_pairs)

    def _needs_pairs(self) -> bool:
        return has_pairs(self.model)

    def _surface_tables(self) -> dict[int, np.ndarray]:
        """For each collider whose field some body meets, by index: (n, 4) as in `FieldCollider.surface`."""
        shared, bodies = allocate(self.state.x.shape), self.model.bodies
        shared[:, 0] = _OUT_OF_REACH
        for body in bodies:
            material = body.material
            shared[body.rows, :3] = material.thickness / 2, material.friction**0.5, material.restitution
        met, counts = self._met, [body.padded_rows.stop - body.first for body in bodies]
        by_filter: dict[tuple[int, int], np.ndarray] = {}
        for index, meets in met.items():
            if (bits := self.model.colliders[index].bits) not in by_filter:
                by_filter[bits] = shared if meets.all() else shared.copy()
                by_filter[bits][np.flatnonzero(np.repeat(~meets, counts)), 0] = _OUT_OF_REACH
        return {index: by_filter[self.model.colliders[index].bits] for index in met}

    def _field_collider(self, index: int) -> fields.FieldCollider:
        collider, rows = self.model.colliders[index], self.model.collider_rows[index].rows
        arrays = self.state.x[rows], self.state.before[rows], self._surfaces[index]
        numbers = collider.core, collider.convex_radius, collider.friction**0.5, collider.restitution
        return with_arrays(
            fields.FieldCollider, type(collider), *arrays, *numbers, max(self._half_thicknesses)
        )

    @cached_property
    def _half_thicknesses(self) -> set[float]:
        return {body.material.thickness / 2 for body in self.model.bodies}

    def _fields_over_rows(
        self, program: Program
    ) -> Iterator[tuple[Program, slice, int, fields.FieldCollider]]:
        """A parallel loop over the rows, in which each task takes the colliders in turn, by index."""
        for task, rows in program.tasks_over(self.model.body_rows, program.width):
            for index, collider in self._colliders.items():
                yield task, rows, index, replace(collider, surface=cast(Rows, self._surfaces[index][rows]))

    def _first_crossings(self) -> Crossings:
        """If a tiny nudge parts some that touch exactly, it is kept for `begin_frame` to apply."""
        found = self._test.find(self.state.x, self.state.v)
        if found.parts:
            nudge = separating_nudge(self.model, self.state.x)
            if (fewer := self._test.find(self.state.x + nudge, self.state.v)).parts < found.parts:
                self._nudge, found = nudge, fewer
        return found

    def _follow_crossings(self, contacts: Records[pairs.PairContact]) -> None:
        state = self.state
        if self._test.involves_surfaces(self._crossings) or state.frame % RECHECK_FRAMES == 0:
            self._crossings = self._test.follow(self._crossings, state.x, state.v, contacts)
            self._detector.surfaces.exemptions.assign(self._crossings)
            state.intersecting = self._crossings

    @cached_property
    def _contacts(self) -> pairs.PairContacts:
        earlier = self._earlier_contacts()
        capacity = max(self._detector.contact_capacity, len(earlier))
        return pairs.PairContacts.from_earlier(earlier, capacity, self.model.particle_count)

    def _earlier_contacts(self) -> Records[pairs.PairContact]:
        kept = self.state.recall(PairHistory)
        return kept.contacts if kept else pairs.PairContact.zeros(0)

    def _earlier_multipliers(self, index: int) -> np.ndarray:
        kept = self.state.recall(FieldHistory)
        saved = kept.multipliers.get(self.model.collider_names[index]) if kept else None
        return saved.read() if saved else np.zeros((self.model.particle_count, 4))

    def _find_pairs(self, program: Program) -> None:
        """List the pairs that touch on the way from `before` to the current positions."""
        detector, state, self._finds_pairs = self._detector, self.state, True
        detector.update(program, state, self.h)
        threshold, tuning = self.model.restitution_threshold(self.h), self.context.tuning.pairs()
        motion = pairs.Motion(state.x, state.before, state.v, self.h, threshold, tuning)
        detector.add_over_chunks(
            program, pairs.find_contacts, detector.surfaces.points, self._contacts, motion
        )
        program.add(
            pairs.collect_contacts, self._contacts, detector.lists.chunks, state.x, tuning, is_contact=True
        )

    def begin_frame(self) -> None:
        if self.state.intersecting is None:
            self.state.x += self._nudge
            self.state.intersecting = self._crossings
        if self.has_pairs:
            self._detector.begin_frame(self.state)

    def _project_fields(self, program: Program, is_first: bool) -> None:
        width = program.width
        for task, rows, index, collider in self._fields_over_rows(program):
            if index not in self._totals:
                self._totals[index] = allocate((len(self._x) // width, 4, width))
            totals = self._totals[index][rows.start // width : rows.stop // width]
            given = collider, totals, self._x[rows], self._before[rows], self.h, float(not is_first)
            task.add(fields.project_fields, *given, is_contact=True)

    def project(self, program: Program, is_first: bool) -> None:
        """Fields come first, so that pairs are sought where the vertices end up.

        They come again after any pairs, so that none pushes a vertex into a collider.
        """
        if is_first or not self.has_pairs:
            self._project_fields(program, is_first)
        if not self.has_pairs:
            return
        both = program.part()
        both.add(pairs.project_contacts, *self._contacts[:2], self.state.x, self.h, is_contact=True)
        self._project_fields(both, is_first=False)
        if is_first:
            self._find_pairs(program)
            program.when(self._contacts.used, both)
        else:
            program.extend(both)

    def _field_blocks(self, index: int, layout: BlockLayout, groups: slice) -> field_blocks.FieldBlocks:
        settings, multipliers = self.context.tuning.block_contact, None
        if settings.model == "augmented":
            if index not in self._multipliers:
                table = interleave(self._earlier_multipliers(index), layout.rows[:, 0])
                self._multipliers[index] = SavedTable(table, layout.rows[:, 0], self.model.particle_count)
            multipliers = self._multipliers[index].table[groups]
        elif index in self._hard_forces:
            multipliers = self._hard_forces[index][groups]
        given = self._colliders[index], layout.vertices(groups), multipliers, settings, self.h
        return with_arrays(field_blocks.FieldBlocks, *given)

    def _pair_blocks(self, layout: BlockLayout) -> pair_blocks.PairBlocks:
        if self._sorted_pairs is None:
            model, stiffness, creep, *_ = self.context.tuning.block_contact
            program, places = self.context.new_program(), layout.places.copy()
            shares = [share for groups in layout.colours for share in program.split(groups)]
            self._corner_lists = {share.start: number for number, share in enumerate(shares)}
            places[:, 2] = len(shares)
            for number, share in enumerate(shares):
                places[layout.rows[share], 2] = number
            places[self.model.spare_row, 2] = len(shares)
            lists = (np.zeros(size, np.int32) for size in (len(shares) + 1, 4 * len(self._contacts.now)))
            given = *self._contacts[:2], *lists, places, model != "penalty", stiffness, creep
            self._sorted_pairs = pair_blocks.PairBlocks._make(given)
        return self._sorted_pairs

    def linearise(self, program: Program, layout: BlockLayout, is_first: bool) -> None:
        if is_first and self.has_pairs:
            self._find_pairs(program)
            program.add(pair_blocks.list_corners, self._pair_blocks(layout), is_contact=True)
        if is_first and self.context.tuning.block_contact.model == "augmented":
            for index in self._colliders:
                multipliers = self._field_blocks(index, layout, slice(None)).multipliers
                kept = self.context.tuning.block_contact.warm_start
                program.add(field_blocks.warm_start_fields, multipliers, kept, is_contact=True)

    def add_blocks(self, program: Program, layout: BlockLayout, colour: int, table: np.ndarray) -> None:
        """Fields come last, so that hard contact sees the whole load on a vertex."""
        groups = layout.colours[colour]
        for task, share in program.tasks_over(groups):
            if self.has_pairs:
                given = self._pair_blocks(layout), self._corner_lists[share.start], self.state.x, table
                task.add(pair_blocks.add_pair_blocks, *given, layout.touched[groups], is_contact=True)
            own = table[share.start - groups.start : share.stop - groups.start]
            for index in self._colliders:
                against = self._field_blocks(index, layout, share)
                task.add(field_blocks.add_field_blocks, against, own, is_contact=True)

    def add_external_blocks(
        self, program: Program, layout: BlockLayout, external: ExternalBlocks, components: np.ndarray
    ) -> None:
        """It is recorded before `add_blocks`, which then keeps the forces of hard contact."""
        if self.has_pairs:
            given = self._pair_blocks(layout), self.state.x, tuple(external), components
            program.add(pair_blocks.add_external_pair_blocks, *given, is_contact=True)
        if self.context.tuning.block_contact.model == "hard":
            self._hard_forces = {index: layout.table(4) for index in self._colliders}
        for task, groups in layout.tasks(program):
            for index in self._colliders:
                against = self._field_blocks(index, layout, groups)
                task.add(field_blocks.add_external_field_blocks, against, external, is_contact=True)

    def update_multipliers(self, program: Program, layout: BlockLayout, is_last: bool) -> None:
        for task, share in program.tasks_over(slice(0, program.threads if self.has_pairs else 0)):
            given = self._pair_blocks(layout), self.state.x, share.start, program.threads
            task.add(pair_blocks.update_pair_forces, *given, is_contact=True)
        for task, groups in layout.tasks(program):
            for index in self._multipliers:
                against = self._field_blocks(index, layout, groups)
                task.add(field_blocks.update_field_multipliers, against, is_contact=True)

    def potentials(self, free: np.ndarray, h: float) -> Iterator[Potential]:
        """Only fields have an energy. Pairs are kept apart by CCD alone."""
        for index, surface in self._surfaces.items():
            rows = self.model.collider_rows[index].rows
            potential = FieldPotential(self.model.colliders[index], rows, surface, self.state, free, h)
            if np.isfinite(h):
                potential.multipliers[:] = self._earlier_multipliers(index)[free]
                self._multipliers[index] = SavedTable(
                    potential.multipliers[..., None], free[:, None], len(surface)
                )
            yield potential

    def _sweep_fields(self, program: Program) -> None:
        """The sweeps are skipped in a substep in which no collider moves, and no vertex moves far."""
        model, state, sweeps, (flag, clear) = self.model, self.state, program.part(), allocate((2, 1, 4))
        finest, thinnest = min(body.spacing for body in model.bodies), min(self._half_thicknesses)
        depths = {index: min(model.colliders[index].depth, finest) for index in self._colliders}
        stride = fields.SWEEP_STRIDE * (min(depths.values()) + thinnest)

        def flag_moves(length: float, rows: slice) -> tuple:
            return fields.flag_long_moves, state.x[rows], state.before[rows], length, flag

        program.add_over(model.body_rows, partial(flag_moves, stride), program.width, is_contact=True)
        program.add(*flag_moves(0.0, slice(model.body_rows.stop, model.hand_row)), is_contact=True)
        for task, rows, index, collider in self._fields_over_rows(sweeps):
            given = depths[index], thinnest, self._x[rows], self._before[rows]
            task.add(fields.sweep_fields, collider, *given, is_contact=True)
        sweeps.add(copy_rows, clear, flag, is_contact=True)
        program.when(flag, sweeps)

    def limit_motion(self, program: Program) -> None:
        """CCD against the fields, and then between surfaces, which has the last word."""
        if self._colliders:
            self._sweep_fields(program)
        if self.has_pairs:
            self._detector.prevent_crossings(program, self.state, self.h, SEPARATION_SPEED * self.h)
        if self._bounces and self._colliders:
            self._earlier_v = allocate(self._v.shape)
            program.add(copy_rows, self._v, self._earlier_v, is_contact=True)

    def end(self, program: Program) -> None:
        """Apply restitution."""
        if self._bounces and self._finds_pairs:
            program.add(
                pairs.bounce_contacts, *self._contacts[:2], self.state.x, self.state.v, is_contact=True
            )
        for collider in self._colliders.values() if self._bounces else ():
            numbers = self.model.restitution_threshold(self.h), 1 / self.h
            program.add(
                fields.bounce_fields, collider, self._x, self._earlier_v, self._v, *numbers, is_contact=True
            )

    @property
    def has_failed(self) -> bool:
        return self.has_pairs and self._detector.fault != 0

    def grow(self) -> bool:
        return self._detector.grow()

    def end_frame(self) -> Iterator[History]:
        contacts = pairs.PairContact.zeros(0)
        if self._finds_pairs:
            contacts = self._contacts.now[: self._contacts.used[0]].copy()
            yield PairHistory(contacts)
        if self.has_pairs and self._crossings.parts:
            self._follow_crossings(contacts)
        if self.sees_every_frame:
            self._watch.end_frame()
        if self._watch.findings != Findings():
            yield self._watch.findings
        if self._multipliers:
            names = self.model.collider_names
            yield FieldHistory({names[index]: live.copy() for index, live in self._multipliers.items()})

    def remark(self) -> str:
        return " ".join([describe_intersections(self.model, self._crossings), *self._watch.remarks()]).strip()

    def _rows_on_fields(self) -> np.ndarray:
        program = self.context.new_program()
        touching = allocate((len(self._x) // program.width, 1, program.width))
        for collider in self._colliders.values():
            program.add(fields.find_touching, collider, self._x, touching)
        program.run()
        return np.flatnonzero(touching)

    def constrained_rows(self) -> np.ndarray:
        return np.append(self._rows_on_fields(), self._earlier_contacts()["rows"].astype(int))

    def contact_points(self) -> np.ndarray:
        contacts = self._earlier_contacts()
        contacts = contacts[contacts["normal_force"] > 0]
        # A collider's core features may lie inside it, so take the closest point on whichever side is a body.
        sides = np.maximum(contacts["weights"] * np.where(contacts["rows"][:, :1] < len(self._x), 1, -1), 0)
        between = np.einsum("kc,kcx->kx", sides, self.state.x[contacts["rows"], :3])
        return np.concatenate([self._x[self._rows_on_fields(), :3], between])

"""Each side has `advance`, which steps one frame, `positions`, and `slow`, which scales its velocities."""

import numpy as np
from workloads import BALL_RADIUS, FABRIC, FPS, FRICTION, ITERATIONS, SOLID, SUBSTEPS


class Drapelab:
    def __init__(self, scene, method, substeps=SUBSTEPS, threads=1):
        from drapelab import Simulation  # not at the top, where it would count in a peer's start
        from drapelab.scenes.runtime.simulation import run_of

        simulation = Simulation(scene, method, substeps, threads=threads)
        self.body = simulation.body(simulation.bodies[0])
        run_of(simulation).engine.prepare()  # as the peers build their models before the clock starts
        self.advance = simulation.step

    def positions(self):
        return self.body.positions

    def slow(self, share):
        self.body.velocities = self.body.velocities * share


class PypbdXPBD:
    """Edge springs with isometric bending, which is its only XPBD bending, or St Venant-Kirchhoff tets."""

    title = "pypbd XPBD"
    # pypbd selects its constraints by number.
    XPBD_DISTANCE, XPBD_ISOMETRIC, XPBD_FEM = 4, 3, 3
    ISOMETRIC_STIFFNESS = 0.01  # not a bending rigidity; its value does not change the cost

    def __init__(self, body, substeps=SUBSTEPS):
        import pypbd

        world = pypbd.Simulation.getCurrent()
        world.initDefault()
        self.model, self.controller = world.getModel(), world.getTimeStep()
        if len(body.tets):
            self._add_posed_shape(body)
        else:
            self._add_cloth(body)
        pypbd.TimeManager.getCurrent().setTimeStepSize(1 / FPS)
        # No constraint here acts on velocities, so that loop would only waste the peer's time.
        counts = {"NUM_SUB_STEPS": substeps, "MAX_ITERATIONS": ITERATIONS, "MAX_ITERATIONS_V": 0}
        for name, count in counts.items():
            self.controller.setValueUInt(getattr(pypbd.TimeStepController, name), count)

    def _add_posed_shape(self, body):
        solid = self.model.addTetModel(body.positions.tolist(), body.tets.flatten().tolist())
        self._copy_masses(body)
        elasticity = SOLID["young"], SOLID["poisson"]
        self.model.addSolidConstraints(solid, self.XPBD_FEM, *elasticity, 1.0, False, False)

    def _add_cloth(self, body):
        cloth = self.model.addTriangleModel(body.positions.tolist(), body.triangles.flatten().tolist())
        self._copy_masses(body)
        unused = 1.0, 1.0, 1.0, 0.0, 0.0, False, False  # for its other cloth models
        self.model.addClothConstraints(cloth, self.XPBD_DISTANCE, FABRIC["stretch"], *unused)
        self.model.addBendingConstraints(cloth, self.XPBD_ISOMETRIC, self.ISOMETRIC_STIFFNESS)

    def _copy_masses(self, body):
        for vertex, mass in enumerate(np.where(body.pinned, 0, body.mass)):
            self.model.getParticles().setMass(vertex, mass)

    def advance(self):
        self.controller.step(self.model)

    def positions(self):
        return np.array(self.model.getParticles().getVertices())

    def slow(self, share):
        particles = self.model.getParticles()
        for vertex in range(particles.size()):
            particles.setVelocity(vertex, particles.getVelocity(vertex) * share)


class NewtonVBD:
    """On Warp's CPU device. A frame is replayed as a graph, so Python's launch cost is not counted."""

    title = "Newton VBD"

    def __init__(self, body, substeps=SUBSTEPS):
        import warp

        warp.config.log_level = warp.LOG_WARNING
        warp.config.enable_backward = False
        warp.set_device("cpu")
        import newton

        builder = newton.ModelBuilder(up_axis=newton.Axis.Y)
        placed = {"pos": (0, 0, 0), "rot": warp.quat_identity(), "scale": 1.0, "vel": (0, 0, 0)}
        # The workload without pins is the drape. Its sheet keeps 0.3 of a cell from itself, as ours does.
        drapes, spacing = not body.pinned.any(), np.linalg.norm(body.positions[1] - body.positions[0])
        shared = placed | {"vertices": body.positions.tolist(), "particle_radius": 0.15 * spacing * drapes}
        if drapes:
            builder.add_ground_plane()
            builder.add_shape_sphere(
                -1, xform=warp.transform((0, BALL_RADIUS, 0), placed["rot"]), radius=BALL_RADIUS
            )
        if len(body.tets):
            builder.add_soft_mesh(**shared, **self._solid(body))
        else:
            builder.add_cloth_mesh(**shared, **self._cloth(body))
        for vertex in np.flatnonzero(body.pinned):
            builder.particle_mass[vertex] = 0.0
            builder.particle_flags[vertex] &= ~newton.ParticleFlags.ACTIVE
        builder.color(include_bending=True)

        # The graph points into all of these, so they are kept.
        self.model = builder.finalize()
        self.pipeline = self.contacts = None
        options = {}
        if drapes:
            options = self._contact(newton, 0.3 * spacing)
        self.solver = newton.solvers.SolverVBD(self.model, iterations=ITERATIONS, **options)
        self.states, self.control = (self.model.state(), self.model.state()), self.model.control()
        assert substeps % 2 == 0, "a frame must end in the state that the next one reads"
        with warp.ScopedCapture() as recording:
            for substep in range(substeps):
                source, target = self.states[substep % 2], self.states[1 - substep % 2]
                if drapes:
                    self.pipeline.collide(source, self.contacts)
                self.solver.step(source, target, self.control, self.contacts, 1 / (FPS * substeps))
        self.advance = lambda: warp.capture_launch(recording.graph)

    def _contact(self, newton, distance):
        """Sets up collider contact, and returns the options for self-contact, sought once a substep."""
        self.model.soft_contact_ke, self.model.soft_contact_kd = 1e3, 0.1
        self.model.soft_contact_mu = FRICTION
        self.pipeline = newton.CollisionPipeline(self.model)
        self.contacts = self.pipeline.contacts()
        names = newton.solvers.SolverBase
        return {
            "collision_frequency_type": {
                names.CollisionSlot.SOFT_SELF_CONTACT: names.CollisionFrequencyType.PRE_INIT
            },
            "particle_enable_self_contact": True,
            **dict.fromkeys(("particle_self_contact_gap", "particle_self_contact_margin"), distance),
        }

    @staticmethod
    def _solid(body):
        mu = SOLID["young"] / (2 * (1 + SOLID["poisson"]))
        lame_lambda = 2 * mu * SOLID["poisson"] / (1 - 2 * SOLID["poisson"])
        return {
            "indices": body.tets.flatten().tolist(),
            "density": SOLID["density"],
            "k_mu": mu,
            "k_lambda": lame_lambda,
            "k_damp": 0.0,
            "add_surface_mesh_edges": False,
        }

    @staticmethod
    def _cloth(body):
        stretch, poisson = FABRIC["stretch"], FABRIC["poisson"]
        spacing = np.linalg.norm(body.positions[1] - body.positions[0])
        return {
            "indices": body.triangles.flatten().tolist(),
            "density": FABRIC["density"],
            "tri_ke": stretch / (2 * (1 + poisson)),  # μ and λ in plane stress
            "tri_ka": stretch * poisson / (1 - poisson**2),
            "tri_kd": 0.0,
            "edge_ke": FABRIC["bend"] / spacing,  # Newton multiplies it by the hinge's length
            "edge_kd": 0.0,
        }

    def positions(self):
        return self.states[0].particle_q.numpy().astype(float)

    def slow(self, share):
        self.states[0].particle_qd.assign(self.states[0].particle_qd.numpy() * share)


class MuJoCo:
    """A flex of finite elements, stepped implicitly. It takes solids only."""

    title = "MuJoCo"

    def __init__(self, body, substeps=1):
        import mujoco

        mujoco.set_mju_user_warning(lambda _: None)  # or it leaves a log in the working folder
        spec = mujoco.MjSpec()
        spec.memory, spec.option.gravity, spec.option.timestep = 1 << 30, (0, -9.81, 0), 1 / (FPS * substeps)
        spec.option.integrator, spec.option.solver = (
            mujoco.mjtIntegrator.mjINT_DISCRETE,
            mujoco.mjtSolver.mjSOL_CG,
        )
        names = [f"vertex {index}" for index in range(len(body.mass))]
        for name, position, mass, pinned in zip(names, body.positions, body.mass, body.pinned, strict=True):
            particle = spec.worldbody.add_body(
                name=name, pos=position, mass=mass, inertia=[1e-9] * 3, ipos=[0] * 3, explicitinertial=True
            )
            for axis in () if pinned else np.eye(3):
                particle.add_joint(type=mujoco.mjtJoint.mjJNT_SLIDE, axis=axis)
        alone = {"contype": 0, "conaffinity": 0, "selfcollide": mujoco.mjtFlexSelf.mjFLEXSELF_NONE}
        elasticity = {"young": SOLID["young"], "poisson": SOLID["poisson"]}
        spec.add_flex(
            name="solid", dim=3, vertbody=names, elem=body.tets.ravel().tolist(), **alone, **elasticity
        )
        self._mujoco, self.model = mujoco, spec.compile()
        self.data = mujoco.MjData(self.model)
        self.advance = lambda: mujoco.mj_step(self.model, self.data, nstep=substeps)

    def positions(self):
        self._mujoco.mj_kinematics(self.model, self.data)
        return self.data.xpos[1:]

    def slow(self, share):
        self.data.qvel *= share

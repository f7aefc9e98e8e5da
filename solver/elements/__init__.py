"""The kinds of element. The tests check every kind listed here against finite differences."""

from drapelab.solver.elements.attachment import Attachment
from drapelab.solver.elements.base import Element
from drapelab.solver.elements.elbow import Elbow
from drapelab.solver.elements.hinge import Hinge
from drapelab.solver.elements.membrane import Membrane
from drapelab.solver.elements.spring import Spring
from drapelab.solver.elements.tet import PrestressedTet, Tet

KINDS: tuple[type[Element], ...] = (Spring, Elbow, Membrane, Hinge, Tet, PrestressedTet, Attachment)

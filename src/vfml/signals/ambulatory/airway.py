"""The airway below the glottis and the skin of the neck as a transmission line (after Zañartu et al. 2013).

Units are CGS: flow in mL/s, acceleration in cm/s², pressure in dyn/cm². Every constant here is assumed.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from vfml.signals.arrays import Floats

Spectrum = NDArray[np.complex128]

AIR_DENSITY = 1.14e-3
SOUND_SPEED = 3.54e4
AIR_VISCOSITY = 1.86e-4
HEAT_CONDUCTION = 5.5e-5
SPECIFIC_HEAT = 0.24
HEAT_RATIO = 1.4

SKIN_RESISTANCE, SKIN_MASS, SKIN_STIFFNESS, SENSOR_MASS = 2320.0, 2.4, 491_000.0, 0.26
TRACHEA_CM, SENSOR_CM = 10.0, 5.0
Q_LIMITS = ((0.1, 20.0),) * 3 + ((0.6, 1.2),) * 2  # the skin's three factors, then the two on length

# Weibel's symmetric lung, by generation; the trachea's length is a parameter.
# fmt: off
DIAMETERS_CM = (1.8, 1.22, .83, .56, .45, .35, .28, .23, .186, .154, .130, .109,
                .095, .082, .074, .066, .060, .054, .050, .047, .045, .043, .041, .041)
LENGTHS_CM = (12, 4.76, 1.90, .76, 1.27, 1.07, .90, .76, .64, .54, .46, .39,
              .33, .27, .23, .20, .165, .141, .117, .099, .083, .070, .059, .050)
# The wall of an airway, by its diameter.
WALL_AT_CM = (.043, .16, .2, .29, .43, .59, .8, 1.2, 1.6)
WALL_THICKNESS_CM = (.0029, .0085, .0096, .011, .015, .024, .053, .174, .372)
CARTILAGE_SHARE = (0, 0, .022, .041, .067, .2, .33, .5, .67)
# fmt: on


@dataclass(frozen=True)
class Tissue:
    """The constants of one part of an airway's wall."""

    density: float
    viscosity: float
    elasticity: float


@dataclass(frozen=True)
class Walls:
    """The two tissues, which yield in parallel."""

    soft: Tissue = Tissue(1.06, 1020.0, 5.81e5)
    cartilage: Tissue = Tissue(1.14, 6880.0, 3.92e6)


@dataclass(frozen=True, eq=False)
class Airway:
    """The model at the frequencies ``hz``, all above zero. What no Q changes is computed once."""

    hz: Floats
    walls: Walls = Walls()

    def input_impedance(self, q4: float = 1.0) -> Spectrum:
        """Pressure over flow just below the glottis. Its peaks are the subglottal resonances."""
        return _through(*self._trachea, TRACHEA_CM * q4, self._bronchi)[0]

    def inverse_terms(self, q4: float, q5: float) -> Spectrum:
        """Four spectra whose sum, weighted by 1, Q1, Q2 and Q3, is glottal flow over skin acceleration."""
        jw = 2j * np.pi * self.hz
        below, _ = _through(*self._trachea, TRACHEA_CM * q4 - SENSOR_CM * q5, self._bronchi)  # Z2 in the manual
        _, transfer = _through(*self._trachea, SENSOR_CM * q5, below)  # H1
        skin = [below + jw * SENSOR_MASS, SKIN_RESISTANCE + 0 * jw, jw * SKIN_MASS, SKIN_STIFFNESS / jw]
        return np.asarray(np.array(skin) / (-jw * transfer * below))

    def inverse(self, q: tuple[float, ...]) -> Spectrum:
        """Glottal flow over skin acceleration for the factors Q1 to Q5."""
        return np.asarray(np.array([1, *q[:3]]) @ self.inverse_terms(q[3], q[4]))

    @cached_property
    def _trachea(self) -> tuple[Spectrum, Spectrum]:
        return self._per_cm(0)

    @cached_property
    def _bronchi(self) -> Spectrum:
        """The impedance of all that lies below the trachea. The last airways are closed."""
        load = np.full(len(self.hz), 1e30, complex)  # as good as infinite
        for generation in range(len(DIAMETERS_CM) - 1, 0, -1):
            load = _through(*self._per_cm(generation), LENGTHS_CM[generation], load)[0]
        return load

    def _per_cm(self, generation: int) -> tuple[Spectrum, Spectrum]:
        """Series impedance and shunt admittance of one centimetre of a generation's airways, all in parallel."""
        w, diameter = 2 * np.pi * self.hz, DIAMETERS_CM[generation]
        r = diameter / 2
        area, rim, stiffness = np.pi * r**2, 2 * np.pi * r, AIR_DENSITY * SOUND_SPEED**2
        series = rim / area**2 * np.sqrt(w * AIR_DENSITY * AIR_VISCOSITY / 2) + 1j * w * AIR_DENSITY / area
        heat = rim * (HEAT_RATIO - 1) / stiffness * np.sqrt(HEAT_CONDUCTION * w / (2 * SPECIFIC_HEAT * AIR_DENSITY))
        shunt = heat + 1j * w * area / stiffness
        thickness, share = (np.interp(diameter, WALL_AT_CM, table) for table in (WALL_THICKNESS_CM, CARTILAGE_SHARE))
        for tissue, part in ((self.walls.soft, 1 - share), (self.walls.cartilage, share)):
            wall = (tissue.viscosity + tissue.elasticity / (1j * w)) / r**2 + 1j * w * tissue.density
            shunt = shunt + part * rim / (thickness * wall)
        return series / 2**generation, shunt * 2**generation


def _through(series: Spectrum, shunt: Spectrum, length_cm: float, load: Spectrum) -> tuple[Spectrum, Spectrum]:
    """A tube's input impedance and its flow transfer into ``load``: the limit of a chain of ever shorter T-sections."""
    propagation = np.sqrt(series * shunt)
    characteristic = series / propagation
    cosh, sinh = np.cosh(propagation * length_cm), np.sinh(propagation * length_cm)
    inflow = cosh + sinh * load / characteristic
    return (load * cosh + characteristic * sinh) / inflow, 1 / inflow

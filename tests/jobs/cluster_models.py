"""Calculators for `ase:tests.jobs.cluster_models:NAME`."""

from collections import Counter

import numpy as np
from ase.calculators.emt import EMT
from ase.calculators.morse import MorsePotential

CALLS = Counter()


class Counted(EMT):
    def calculate(self, *arguments, **options):
        CALLS["emt"] += 1
        super().calculate(*arguments, **options)


class Flaky(EMT):
    """Fails on anything flat."""

    def calculate(self, atoms, *arguments, **options):
        if np.linalg.svd(atoms.positions - atoms.positions.mean(axis=0))[1][-1] < 0.8:
            raise RuntimeError("SCF did not converge")
        super().calculate(atoms, *arguments, **options)


class Broken(EMT):
    def calculate(self, *arguments, **options):
        raise RuntimeError("no licence")


def soft():
    """So long in range that most of a metal's minima are not its own."""
    return MorsePotential(epsilon=0.3, r0=3.0, rho0=3.0, rcut1=4, rcut2=5)


def collapsing():
    return MorsePotential(epsilon=5.0, r0=1.0, rho0=1.5, rcut1=8, rcut2=9)

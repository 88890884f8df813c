"""EMT relaxations, written out in the layouts of VASP and Quantum ESPRESSO."""

from functools import cache
from itertools import groupby

import numpy as np
from ase.build import molecule
from ase.calculators.emt import EMT
from ase.calculators.singlepoint import SinglePointCalculator
from ase.optimize import BFGS
from ase.units import Bohr, Ry

from tests.helpers import slab


def evaluated(atoms):
    """A copy with EMT's energy, and its forces on the fixed atoms too, as DFT codes print them."""
    copy = atoms.copy()
    copy.calc = EMT()
    energy, forces = copy.get_potential_energy(), copy.get_forces(apply_constraint=False)
    copy.calc = SinglePointCalculator(copy, energy=energy, forces=forces)
    return copy


@cache
def relaxation(adsorbate="O", site="fcc", metal="Pt"):
    """Every step. Without a metal, the adsorbate is a gas."""
    return relaxed(slab(adsorbate, site, metal, height=1.9) if metal else molecule(adsorbate, vacuum=6, pbc=True))


def relaxed(start):
    atoms = start.copy()
    atoms.calc, steps = EMT(), []
    optimiser = BFGS(atoms, logfile=None)
    optimiser.attach(lambda: steps.append(evaluated(atoms)))
    optimiser.run(0.02)
    return tuple(steps)


def rows(form, *arrays):
    return "".join(form.format(*np.concatenate(row)) + "\n" for row in zip(*arrays, strict=True))


def species(atoms):
    return [(symbol, len(list(group))) for symbol, group in groupby(atoms.get_chemical_symbols())]


def titles(atoms, potcars):
    return [f"PAW_PBE {(potcars or {}).get(symbol, symbol)} 01Jan2000" for symbol, _ in species(atoms)]


INCAR = {"ISPIN": 1, "ENCUT": 400.0, "NELM": 60, "EDIFFG": -0.02, "NSW": 99, "IBRION": 2, "GGA": "RP", "LDAU": "F"}


def outcar(steps, converged=True, cycles=7, potcars=None, mesh=None, **incar):
    text = " vasp.6.4.2 20Jul23 complex\n" + "".join(f" POTCAR:    {t}  \n" for t in titles(steps[0], potcars) * 2)
    text += f" generate k-points for:   {mesh}\n" * bool(mesh)
    text += "   ions per type =  " + " ".join(str(count) for _, count in species(steps[0])) + "\n"
    text += "".join(f"   {tag:7}= {value}    a remark\n" for tag, value in (INCAR | incar).items())
    for number, atoms in enumerate(steps, 1):
        energy = atoms.get_potential_energy()
        text += f"{'-' * 39} Iteration {number:4}({cycles:4})  {'-' * 39}\n"
        text += "      direct lattice vectors                 reciprocal lattice vectors\n"
        text += rows("{:13.9f}" * 6, atoms.cell, atoms.cell.reciprocal())
        text += f" POSITION{' ' * 39}TOTAL-FORCE (eV/Angst)\n {'-' * 83}\n"
        text += rows("{:13.5f}" * 3 + "{:14.6f}" * 3, atoms.positions, atoms.get_forces(apply_constraint=False))
        text += f"  FREE ENERGIE OF THE ION-ELECTRON SYSTEM (eV)\n  {'-' * 51}\n"
        text += f"  free  energy   TOTEN  = {energy:18.8f} eV\n\n"
        text += f"  energy  without entropy= {energy:17.8f}  energy(sigma->0) = {energy:17.8f}\n\n"
    text += " reached required accuracy - stopping structural energy minimisation\n" * converged
    return text + " General timing and accounting informations for this job:\n"


def vasprun(steps, cycles=7, potcars=None, **incar):
    def vectors(name, array):
        return f'<varray name="{name}">\n{rows("<v> {:.8f} {:.8f} {:.8f} </v>", array)}</varray>\n'

    def geometry(atoms):
        basis, scaled = vectors("basis", atoms.cell), atoms.get_scaled_positions(wrap=False)
        return f"<crystal>{basis}</crystal>{vectors('positions', scaled)}"

    first = steps[0]
    held = first.constraints[0].index if first.constraints else []
    text = '<?xml version="1.0" encoding="ISO-8859-1"?>\n<modeling>\n<kpoints>' + vectors(
        "kpointlist", np.zeros((1, 3))
    )
    text += '<varray name="weights"><v>1</v></varray></kpoints>\n<parameters>\n'
    text += "".join(f'<i type="string" name="{tag}"> {value}</i>\n' for tag, value in (INCAR | incar).items())
    text += '</parameters>\n<atominfo><array name="atoms"><set>'
    text += "".join(f"<rc><c>{symbol}</c><c>1</c></rc>" for symbol in first.symbols)
    text += '</set></array><array name="atomtypes"><set>'
    text += "".join(f"<rc><c>  {title}   </c></rc>\n" for title in titles(first, potcars))
    text += f'</set></array></atominfo>\n<structure name="initialpos">{geometry(first)}<varray name="selective">'
    text += "".join("<v>F F F</v>" if atom in held else "<v>T T T</v>" for atom in range(len(first)))
    text += "</varray></structure>\n"
    for atoms in steps:
        parts = (f'<i name="{name}">{atoms.get_potential_energy():.8f}</i>' for name in ("e_fr_energy", "e_0_energy"))
        energy = f"<energy>{''.join(parts)}</energy>"
        text += f"<calculation>{f'<scstep>{energy}</scstep>' * cycles}<structure>{geometry(atoms)}</structure>"
        text += f"{vectors('forces', atoms.get_forces(apply_constraint=False))}{energy}</calculation>\n"
    return text + "</modeling>\n"


BFGS_CONVERGED = (
    "     bfgs converged in 9 scf cycles\n     (criteria: energy <  1.0E-04 Ry, force <  7.8E-04 Ry/Bohr)\n"
)


def pw_log(steps, ending=BFGS_CONVERGED, unit="angstrom", spin=False, cutoff=40.0, relaxes=True, title=None):
    """A relaxation prints each step's successor after it: its own end if it converged, else a new geometry."""
    first, alat = steps[0], steps[0].cell.lengths()[0]
    text = f"\n     Program PWSCF v.7.2 starts on  1Jan2020\n     number of atoms/cell      = {len(first):12}\n"
    text += f"     Title: \n     {title}\n" * bool(title)
    text += f"     kinetic-energy cutoff     = {cutoff:12.4f}  Ry\n     Exchange-correlation= PBE\n"
    text += f"     nstep                     = {len(steps):12}\n     celldm(1)= {alat / Bohr:10.6f}  celldm(2)=   0.0\n"
    text += "     crystal axes: (cart. coord. in units of alat)\n"
    text += rows("               a(1) = ( {:10.6f} {:10.6f} {:10.6f} )", first.cell.array / alat)
    for number, (symbol, _) in enumerate(species(first), 1):
        text += f"     PseudoPot. # {number} for {symbol:2} read from file:\n     ./{symbol}.upf\n"
    text += "     Starting magnetic structure\n" * spin
    text += "     site n.     atom                  positions (alat units)\n"
    for number, atom in enumerate(first, 1):
        text += "{:10} {:>12}1 tau({:4}) = ( {:11.7f} {:11.7f} {:11.7f}  )\n".format(
            number, atom.symbol, number, *atom.position / alat
        )
    beyond = steps[-1].copy()
    beyond.positions[-1, 2] += 0.1 * (ending != BFGS_CONVERGED)
    for atoms, following in zip(steps, [*steps[1:], beyond], strict=True):
        text += (
            "     Self-consistent Calculation\n" + "     total magnetization       =     1.50 Bohr mag/cell\n" * spin
        )
        text += f"!    total energy              = {atoms.get_potential_energy() / Ry:17.8f} Ry\n"
        text += "     convergence has been achieved in   6 iterations\n\n     Forces acting on atoms (Ry/au):\n\n"
        forces = atoms.get_forces(apply_constraint=False) * Bohr / Ry
        text += rows("     atom    1 type  1   force = {:14.8f}{:14.8f}{:14.8f}", forces)
        if relaxes:
            text += f"     BFGS Geometry Optimization\n{ending * (following is beyond)}ATOMIC_POSITIONS ({unit})\n"
            scale = {"angstrom": np.eye(3), "bohr": np.eye(3) * Bohr, "alat": np.eye(3) * alat, "crystal": first.cell}
            for atom, place in zip(following, following.positions @ np.linalg.inv(scale[unit]), strict=True):
                is_held = first.constraints and atom.index in first.constraints[0].index
                text += "{}1 {:14.9f}{:14.9f}{:14.9f}{}\n".format(atom.symbol, *place, "    0   0   0" * bool(is_held))
    return text + "\n   JOB DONE.\n"

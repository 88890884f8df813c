"""Relax start.traj with GPAW, as settings.json says. Run again, it carries on from the last step of relax.traj."""

import json
from pathlib import Path

from ase import Atoms
from ase.io import Trajectory
from ase.optimize import BFGS


def last_frame(path: Path) -> Atoms:
    with Trajectory(path) as frames:
        return frames[-1]


def main() -> None:
    from gpaw import GPAW

    folder = Path(__file__).parent
    settings, steps = json.loads((folder / "settings.json").read_text()), folder / "relax.traj"
    atoms = last_frame(folder / "start.traj")
    has_begun = steps.exists() and steps.stat().st_size > 0
    before = last_frame(steps) if has_begun else atoms.copy()
    atoms.positions = before.positions
    # With its stopping rule on record, a run that was killed can be told from one that converged.
    atoms.info |= {"storehouse_fmax": settings["fmax"], "storehouse_steps": settings["max_steps"]}
    atoms.info["storehouse_settings"] = json.dumps(settings)
    atoms.calc = GPAW(**settings["calculator"], txt=str(folder / "gpaw.txt"))
    with BFGS(atoms, trajectory=str(steps), append_trajectory=has_begun) as optimiser:
        optimiser.run(settings["fmax"], settings["max_steps"])
    # ASE does not write a restart's first step, which under changed settings may be its only one.
    if has_begun and optimiser.nsteps == 0 and before.info != atoms.info:
        with Trajectory(steps, "a") as frames:
            frames.write(atoms)


if __name__ == "__main__":
    main()

"""Calculators that tell what happens on a worker."""

import os
import signal
from contextlib import suppress
from pathlib import Path

from ase.calculators.emt import EMT


def note(name):
    return Path(os.environ["STOREHOUSE_TEST_NOTES"]) / name


def noting():
    with note("loads").open("a") as file:
        print(os.getpid(), file=file)
    return EMT()


class fussy(EMT):
    def calculate(self, atoms, *rest):
        if "Au" in atoms.symbols:
            raise RuntimeError("no gold")
        super().calculate(atoms, *rest)


class dying(EMT):
    """The first worker to calculate is killed."""

    def calculate(self, *arguments):
        with suppress(FileExistsError):
            with note("died").open("x") as file:
                file.write(str(int(signal.SIGKILL)))
            os.kill(os.getpid(), signal.SIGKILL)
        super().calculate(*arguments)


class broken_on_two(EMT):
    """The first two workers to calculate never can."""

    def calculate(self, *arguments):
        for place in (note("first"), note("second")):
            with suppress(FileExistsError):
                place.symlink_to(str(os.getpid()))
            if place.readlink().name == str(os.getpid()):
                raise OSError("the scratch disk is gone")
        super().calculate(*arguments)

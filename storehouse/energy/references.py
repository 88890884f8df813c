"""Catalysis-Hub's gas references, which every adsorption energy here is counted from."""

from collections.abc import Mapping

from storehouse.errors import InputError

# The gas that supplies each element, with that element's and hydrogen's atoms per molecule.
_CARRIERS = {"C": ("CH4", 1, 4), "N": ("N2", 2, 0), "O": ("H2O", 1, 2), "S": ("H2S", 1, 2)}
GASES = ("H2", *(gas for gas, _, _ in _CARRIERS.values()))


def gas_terms(adsorbate: Mapping[str, int]) -> dict[str, float]:
    """The molecules that make up an adsorbate: OH is one H2O less half an H2."""
    if foreign := sorted(adsorbate.keys() - {"H", *_CARRIERS}):
        raise InputError(f"none of the gas references ({', '.join(GASES)}) supplies {', '.join(foreign)}")
    terms, hydrogen = {}, float(adsorbate.get("H", 0))
    for element, (gas, own, hydrogens) in _CARRIERS.items():
        if element in adsorbate:
            terms[gas] = adsorbate[element] / own
            hydrogen -= terms[gas] * hydrogens
    return terms | ({"H2": hydrogen / 2} if hydrogen else {})

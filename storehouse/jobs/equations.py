"""Which published reactions are adsorption energies that compare with computed ones."""

import re
from collections import Counter
from functools import lru_cache

from storehouse.energy.references import gas_terms
from storehouse.errors import InputError
from storehouse.sources.hub import equation_side
from storehouse.surfaces.bulks import parse_formula
from storehouse.surfaces.molecules import standard_name

_TERM = re.compile(r"([-+]?)(\d*\.?\d*)(\w*(?:\(g\)|\*))")


def standard_equation(adsorbate: str) -> str:
    gases = {f"{gas}gas": count for gas, count in gas_terms(parse_formula(adsorbate)).items()}
    return f"{equation_side(gases | {'star': 1})} -> {adsorbate}*"


@lru_cache(maxsize=4096)
def lone_adsorbate(equation: str) -> str | None:
    """X, if the equation makes one X* from a clean slab and the hub's gases. `H2 + 2* -> 2H*` does not."""
    left, _, right = re.sub(r"\s", "", equation).partition("->")
    net: Counter[str] = Counter()
    try:
        for side, direction in ((left, 1), (right, -1)):
            if _TERM.sub("", side):
                return None
            for sign, factor, name in _TERM.findall(side):
                net[name] += direction * float(sign + (factor or "1"))  # type: ignore[assignment]
        (product,) = (name for name, count in net.items() if name.endswith("*") and count < 0)
        gases = {f"{gas}(g)": count for gas, count in gas_terms(parse_formula(product[:-1])).items()}
    except (ValueError, InputError):
        return None
    balanced = {name: count for name, count in net.items() if count} == gases | {"*": 1, product: -1}
    return standard_name(product) if balanced else None

"""The models' settings, and the bridge's two presets."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Architecture:
    """Everything that, with the weights, decides a result."""

    width: int = 64
    layers: int = 4
    messages_per_layer: int = 1
    radial: int = 10
    neighbours: int = 16
    cutoff: float = 7.0  # Å
    update_fixed: bool = False
    fourier_features: int = 0  # harmonics of the fractional coordinates; any breaks equivariance
    steps: int = 1
    noisy_steps: int = 3  # noise enters between steps
    variance: float = 0.05  # s in the bridge's variance 2·s·m·(1 - m), Å²
    break_ties: bool = True  # and mend the bonds to hydrogen that a near tie shortens


@dataclass(frozen=True)
class Recipe:
    """How the weights are fitted."""

    epochs: int = 300
    most_samples: int | None = 600_000  # a large set gets fewer epochs
    batch_size: int = 32
    optimiser: str = "muon"  # or "adamw"
    learning_rate: float = 5e-3
    weight_decay: float = 0.03
    schedule: str = "one-cycle"  # or "exponential"
    loss: str = "norm"  # or "l1"
    timesteps: int = 100
    share_at_start: float = 0.85  # samples drawn at the start itself, where generation begins
    share_varied: float = 0.85  # samples whose start is rebuilt at random
    potential_weight: float = 0.25  # in the loss, of a pair that a potential relaxed; DFT has 1
    clean_slab_share: float = 0.25  # the most that clean slabs take of an epoch that has adsorbates


@dataclass(frozen=True)
class ClassifierRecipe:
    """The classifier and how it is fitted. It is narrow, so that judging costs less than generating."""

    width: int = 32
    layers: int = 2
    epochs: int = 40
    batch_size: int = 64
    learning_rate: float = 1e-2
    weight_decay: float = 0.1
    error_weight: float = 4.0  # in the loss, of a second output that estimates the logarithm of the DMAE
    folds: int = 4  # of the cross-validation that calibrates it
    threshold: float = 0.3  # the probability from which a structure is flagged


@dataclass(frozen=True)
class SiteRecipe:
    """The site-energy model and how it is fitted."""

    members: int = 8  # each leaves out a different share of the alloys
    width: int = 64
    layers: int = 3
    epochs: int = 70
    batch_size: int = 64  # slabs
    learning_rate: float = 0.012
    weight_decay: float = 0.1
    named_weight: float = 0.4  # of an energy with a site label, beside 1 for a slab's lowest
    unnamed_weight: float = 0.25
    enough_sites: int = 3  # energies on a slab from which its lowest is fully trusted


PRESETS = {
    "default": (Architecture(), Recipe()),
    "paper": (
        Architecture(
            width=256,
            layers=4,
            messages_per_layer=2,
            radial=64,
            neighbours=32,
            cutoff=4.0,
            update_fixed=True,
            fourier_features=8,
            steps=20,
            noisy_steps=20,
            break_ties=False,
        ),
        Recipe(
            epochs=1000,
            most_samples=None,
            batch_size=64,
            optimiser="adamw",
            learning_rate=1e-4,
            weight_decay=0.0,
            schedule="exponential",
            loss="l1",
            share_at_start=0.0,
            share_varied=0.0,
            clean_slab_share=1.0,
        ),
    ),
}

"""Start and relaxed structures, prepared for drawing training samples."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from storehouse.geometry.lattice import displacements, dmae
from storehouse.geometry.layout import find_layout
from storehouse.geometry.matching import Sheet, alignments
from storehouse.geometry.structures import Batch, Structure

SYMMETRY_TOLERANCE = 0.03  # Å
DISTINCT_ANSWER = 0.1  # Å that some atom must differ by
MOST_ANSWERS = 8  # the order of a fourfold site's symmetry group


class Pairs:
    def __init__(
        self, starts: Sequence[Structure], ends: Sequence[Structure], is_dft: Sequence[bool] | None = None
    ) -> None:
        self.starts = Batch.of(starts)
        self.layout = find_layout(self.starts)
        self.moves = displacements(self.starts, Batch.of(ends).positions)
        self.is_dft = np.ones(len(starts), dtype=bool) if is_dft is None else np.array(is_dft)
        self.has_adsorbate = self.layout.anchor >= 0

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def ends(self) -> Batch:
        return self.starts.moved_to(self.starts.positions + self.moves)

    @cached_property
    def answers(self) -> np.ndarray:
        """(atoms, answers, 3): the moves' images under each start's symmetry, padded with repeats."""
        answers = np.repeat(self.moves[:, None].astype(np.float32), MOST_ANSWERS, axis=1)
        for index in np.flatnonzero(self.has_adsorbate).tolist():
            atoms, layout = self.starts.span(index), self.layout
            sheet = Sheet.of(self.starts[index], layout.axis[index], layout.normal[index], layout.height[atoms])
            found = 1
            for rotation, order, _ in alignments(sheet, sheet, SYMMETRY_TOLERANCE):
                image = self.moves[atoms][order] @ rotation
                nearest = np.abs(answers[atoms, :found] - image[:, None]).max(axis=(0, 2)).min()
                if nearest > DISTINCT_ANSWER and found < MOST_ANSWERS:
                    answers[atoms, found] = image
                    found += 1
        return answers

    def errors(self, indices: np.ndarray, guesses: Batch) -> np.ndarray:
        """The DMAE of each guess from the nearest of its pair's equivalent answers."""
        errors = []
        for index, guess in zip(indices.tolist(), guesses, strict=True):
            start, answers = self.starts[index], np.unique(self.answers[self.starts.span(index)], axis=1)
            errors.append(min(dmae(guess, start.moved_to(start.positions + moves)) for moves in answers.swapaxes(0, 1)))
        return np.array(errors)

"""A matrix's genes, matched to a model's and to the markers of T cells."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError, check_between, check_choice, listing, warn
from ..genes.alignment import Alignment
from ..genes.identifiers import identify
from ..genes.mouse import having_orthologues, orthologues
from ..progress import say
from .lineage import Lineages, has_t_markers
from .model import ExpansionModel

_SOUND_OVERLAP = 0.8
_TRANSCRIPTOME = 5000  # genes. Data this wide lack the T-cell markers only because no cell had them.


@dataclass(frozen=True)
class Match:
    var: pd.DataFrame
    model: ExpansionModel
    species: str = "human"

    def __post_init__(self) -> None:
        check_choice("species", self.species, ("human", "mouse"))

    @cached_property
    def _ids(self) -> list[str]:
        """Human Ensembl IDs, where the genes have them."""
        return orthologues(self.var) if self.species == "mouse" else identify(self.var)

    @cached_property
    def _by_orthologue(self) -> bool:
        """A model that was trained on mouse genes needs none."""
        genes = self.model.data_format.catalogue.ids
        return self.species == "mouse" and 2 * sum(gene.startswith("ENSG") for gene in genes) > len(genes)

    @cached_property
    def alignment(self) -> Alignment:
        catalogue = self.model.data_format.catalogue
        return catalogue.align(pd.DataFrame(index=pd.Index(self._ids, object)) if self._by_orthologue else self.var)

    @cached_property
    def coverage(self) -> float:
        """The share of a T cell's library that these genes hold, for a model that allows for it."""
        steps = self.model.data_format
        if self._by_orthologue:
            return steps.coverage([gene for gene in self._ids if gene], having_orthologues())
        return steps.coverage(self._ids) if steps.profile else 1.0

    @cached_property
    def lineages(self) -> Lineages:
        return Lineages(self.var, self._ids)

    def check_markers(self) -> None:
        """Without T-cell markers, only a model that never had them may go on: its genes are a panel of its own."""
        if self.lineages.can_tell:
            return
        recognised = sum(gene.startswith("ENSG") for gene in self._ids)
        steps = self.model.data_format
        if recognised > _TRANSCRIPTOME or steps.whole_library or has_t_markers(steps.catalogue.ids):
            raise InputError(
                "`data` has none of the genes that mark T cells, such as CD3D, CD3E and TRAC, so it seems to hold no T "
                "cells. Give all of its genes, or choose the T cells yourself with `cells`."
            )
        say("Neither `data` nor the model has genes that mark T cells, so cells are taken to be T cells; see `cells`.")

    def check_overlap(self, min_overlap: float) -> dict[str, Any]:
        """Refuse data that lack what the model relies on, and return what was found."""
        check_between("min_overlap", min_overlap, 0, 1)
        name, present, overlap = self.model.name, self.alignment.sources > 0, self._overlap
        found = f'{present.sum():,} of the {len(present):,} genes of the model "{name}" ({overlap:.0%} of its weight)'
        if overlap < min_overlap:
            raise InputError(f"`data` has only {found}, too few for a meaningful prediction. {self._remedy()}")
        if overlap < _SOUND_OVERLAP:
            warn(f"`data` has only {found}. The others count as zeros. `recalibrate_expansion` can allow for that.")
        else:
            say(f"Found {found}.")
        if self._by_orthologue:
            warn(f'The model "{name}" is of human T cells. It is applied to mouse genes through their orthologues.')
        record = {"model_genes": len(present), "genes_found": int(present.sum()), "overlap": overlap}
        return record | {"species": self.species}

    @cached_property
    def _overlap(self) -> float:
        """By each gene's part in the score and, where cells are scaled by the model's genes, in that sum too."""
        steps, present = self.model.data_format, self.alignment.sources > 0
        weights = [self.model.reliance] if steps.whole_library else [self.model.reliance, steps.mean]
        return min(float(np.average(present, weights=own.astype(float) if own.any() else None)) for own in weights)

    def _remedy(self) -> str:
        if self.species == "human" and Match(self.var, self.model, "mouse")._overlap > self._overlap + 0.25:
            return 'Its genes are a mouse\'s. To apply a human model through their orthologues, give `species="mouse"`.'
        steps = self.model.data_format
        names = steps.symbols if any(steps.symbols) else steps.genes
        return (
            f"Its genes begin {listing(self.var.index[:3])} and the model's {listing(names[:3])}. Give all genes, by "
            f"{self.species} symbol or Ensembl ID, or train a model on your own genes."
        )

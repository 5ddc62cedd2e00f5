"""The samples that a command line names, and every file that its run reads."""

from pathlib import Path
from typing import Any

from ..data.samples import Sample, is_sample_sheet, list_samples
from ..errors import InputError
from ..io.folders import counts_files
from .invocation import Invocation

_WRITTEN = ("input", "output", "report", "checkpoint")
_CONTIG_TABLES = ("*filtered_contig_annotations.csv*", "*airr_rearrangement.tsv*")


def samples_of(inputs: list[Path]) -> list[Sample]:
    """None for one plain input, which is read where it lies."""
    sheets = [path for path in inputs if is_sample_sheet(path)]
    if sheets and len(inputs) > 1:
        raise InputError(f'The sample sheet "{sheets[0]}" is given beside other inputs. List them all in the sheet.')
    if sheets:
        return list_samples(sheets[0])
    return list_samples([_named(path) for path in inputs]) if len(inputs) > 1 else []


def _named(given: Path) -> Sample | Path:
    name, equals, path = str(given).partition("=")
    return Sample(name, Path(path).expanduser()) if equals and not given.exists() else given


def files_read(options: dict[str, Any], invocation: Invocation, samples: list[Sample]) -> list[Path]:
    """Of a folder of output, only the files that are used: it may also hold the reads."""
    sources = [sample.counts for sample in samples] or invocation.inputs
    files = [file for source in sources for file in counts_files(source)]
    if samples:
        files += [path for path in invocation.inputs if is_sample_sheet(path)]
    files += [sample.metadata for sample in samples if sample.metadata]
    if "contigs" in options:
        for source in options["contigs"] or [sample.contigs for sample in samples if sample.contigs]:
            tables = (file for pattern in _CONTIG_TABLES for file in sorted(source.rglob(pattern)))
            files += tables if source.is_dir() else [source]
    others = [value for name, value in options.items() if isinstance(value, Path) and name not in _WRITTEN]
    model = Path(options["model"]).expanduser() if options.get("model") else None
    return [path for path in (*files, *others, model, invocation.config) if path and path.exists()]

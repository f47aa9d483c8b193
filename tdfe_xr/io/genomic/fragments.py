"""The fragments in a BAM file, each once.

https://samtools.github.io/hts-specs/SAMv1.pdf
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import Any

_SKIPPED_FLAGS = 0x4 | 0x100 | 0x200 | 0x400 | 0x800  # unmapped, secondary, failed, duplicate, supplementary


def midpoints(file: Any, origins: list[int], min_mapq: int, extend: int | None = None) -> Iterator[int]:
    """The locus of each fragment's middle. ``origins`` has the locus at which each reference starts.

    A pair counts if either mate does, so a file gives the same counts before and after it is filtered.
    A read whose fragment is not known is taken for the 5' end of one of ``extend`` bases.
    """
    is_sorted = file.header.to_dict().get("HD", {}).get("SO") == "coordinate"
    # The middles of reads whose mate may still come, by the later of the two's references. Mates find each
    # other by name and place: some files add the mate's number to its name, and some have no names.
    waiting: defaultdict[int, dict[tuple[Any, ...], list[int]]] = defaultdict(dict)
    reference, lasts = 0, [length - 1 for length in file.lengths]
    for read in file.fetch(until_eof=True):
        if read.flag & _SKIPPED_FLAGS or read.mapping_quality < min_mapq:
            continue
        if is_sorted and read.reference_id != reference:
            yield from chain.from_iterable(waiting.pop(reference, {}).values())
        reference, is_first = read.reference_id, read.is_read1
        start, length = read.reference_start, read.reference_length or 0
        if read.is_proper_pair and read.template_length:
            start, length = min(start, read.next_reference_start), abs(read.template_length)
        elif extend:
            start, length = start + (length - extend) * read.is_reverse, extend
        middle = origins[reference] + min(max(start + length // 2, 0), lasts[reference])
        if not read.is_paired or read.mate_is_unmapped:
            yield middle
            continue
        unmatched = waiting[max(reference, read.next_reference_id)]
        stem, own, other = read.query_name[:-1], read.reference_start, read.next_reference_start
        if (mates := unmatched.get(key := (stem, not is_first, other, own))) is None:
            unmatched.setdefault((stem, is_first, own, other), []).append(middle)
            continue
        mates_middle = mates.pop()
        if not mates:
            del unmatched[key]
        # Where the two differ, the first mate's counts, whatever the order of the file.
        yield middle if is_first else mates_middle
    for unmatched in waiting.values():
        yield from chain.from_iterable(unmatched.values())

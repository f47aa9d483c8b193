"""The fragments in a BAM file, each once.

https://samtools.github.io/hts-specs/SAMv1.pdf
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

_SKIPPED_FLAGS = 0x4 | 0x100 | 0x200 | 0x400 | 0x800  # unmapped, secondary, failed, duplicate, supplementary


def midpoints(file: Any, origins: list[int], min_mapq: int) -> Iterator[int]:
    """The locus of each fragment's middle. ``origins`` has the locus at which each reference starts.

    A pair counts if either mate does, so a file gives the same counts before and after it is filtered.
    """
    is_sorted = file.header.to_dict().get("HD", {}).get("SO") == "coordinate"
    # Reads whose mate may still come, by the later of the two's references and by name
    waiting: defaultdict[int, dict[str, tuple[bool, int]]] = defaultdict(dict)
    reference = 0
    for read in file.fetch(until_eof=True):
        if read.flag & _SKIPPED_FLAGS or read.mapping_quality < min_mapq:
            continue
        if is_sorted and read.reference_id != reference:
            yield from (locus for _, locus in waiting.pop(reference, {}).values())
        reference, is_first = read.reference_id, read.is_read1
        start, length = read.reference_start, read.reference_length or 0
        if read.is_proper_pair and read.template_length:
            start, length = min(start, read.next_reference_start), abs(read.template_length)
        middle = origins[reference] + start + length // 2
        if not read.is_paired or read.mate_is_unmapped:
            yield middle
            continue
        unmatched = waiting[max(reference, read.next_reference_id)]
        earlier = unmatched.pop(read.query_name, None)
        if earlier is not None:
            # Where the mates' middles differ, the first's counts, whatever the order of the file.
            is_mate = earlier[0] != is_first
            yield middle if is_mate and is_first else earlier[1]
            if is_mate:
                continue
        unmatched[read.query_name] = (is_first, middle)
    for unmatched in waiting.values():
        yield from (locus for _, locus in unmatched.values())

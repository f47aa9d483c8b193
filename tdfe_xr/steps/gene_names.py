"""How gene names are spelt in annotations."""

from typing import Any

# Between the genes of one probe, in Illumina's and Affymetrix's manifests
GENE_SEPARATOR = r"\s*(?:;|///)\s*"
VERSIONED_ID = r"^((?:ENS[A-Z]+|[NX][MR]_)\d+)\.\d+"


def without_versions(ids: Any) -> Any:
    """Ensembl and RefSeq ids without their versions. Other ids, such as AT1G01010.1, need their suffix."""
    return ids.str.replace(VERSIONED_ID, r"\1", regex=True)

"""How gene names are spelt in annotations."""

from typing import Any

# Between the genes of one probe, in Illumina's and Affymetrix's manifests
GENE_SEPARATOR = r"\s*(?:;|///)\s*"
STABLE_ID = r"(?:ENS[A-Z]+|[NX][MR]_)\d+"  # Ensembl's and RefSeq's


def without_versions(ids: Any) -> Any:
    """Stable ids without their versions. Other ids, such as AT1G01010.1, need their suffix."""
    return ids.str.replace(rf"^({STABLE_ID})\.\d+", r"\1", regex=True)


def bare_transcripts(ids: Any) -> Any:
    """Transcripts without their versions, or what GENCODE's FASTA names add after a bar."""
    return without_versions(ids.str.replace(r"^(ENS[^|]*)\|.*", r"\1", regex=True))


def id_text(name: Any) -> str:
    """An id as text. Entrez ids turn into floats in a column that has gaps."""
    return str(int(name) if isinstance(name, float) and name.is_integer() else name).strip()

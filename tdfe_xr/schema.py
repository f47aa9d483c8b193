"""Every dimension, variable, slot and attribute name."""

from typing import Final, Literal, get_args

# Dimensions
FEATURE: Final = "feature"
SAMPLE: Final = "sample"
REPLICATE: Final = "replicate"
LAYER: Final = "layer"
INNER: Final = "inner"  # the middle mode of a kernel or of stacked vectors
RANK: Final = "rank"
CHECKSUM_PART: Final = "checksum_part"
CANDIDATE_SD: Final = "candidate_sd"
HISTOGRAM_DIMS: Final = ("histogram_sd", "histogram_bin")
COMPONENT: Final = "component"
PERMUTATION: Final = "permutation"
CONTRAST: Final = "contrast"  # what the keys of select_contrasts are

# Coordinates with a fixed meaning. Positions are zero-based and half-open.
CHROM: Final = "chrom"
START: Final = "start"
END: Final = "end"
POSITION: Final = (CHROM, START, END)
GENE: Final = "gene"
GENE_ID: Final = "gene_id"
GENE_DISTANCE: Final = "gene_distance"
TSS_DISTANCE: Final = "tss_distance"
GENE_PART: Final = "gene_part"
DEPTH: Final = "depth"  # reads behind each methylation level; has the shape of the data

# Added by decompose
DATA: Final = "data"
HAS_SIGNAL: Final = "has_signal"
DECOMPOSED: Final = "decomposed"  # only where the components were found in some of the features
SIZE_FACTOR: Final = "size_factor"
SAMPLE_MEAN: Final = "sample_mean"
SAMPLE_SUM: Final = "sample_sum"  # of a layer, which is not standardised
SAMPLE_SCALE: Final = "sample_scale"
CHECKSUM: Final = "sample_checksum"  # by which a later pass knows the values
LOADINGS: Final = "loadings"
CORE: Final = "core"
EXPLAINED: Final = "explained_variance"
PRESENT: Final = "present"
DUPLICATE_SET: Final = "duplicate_set"  # only where some samples are copies of each other
LAYER_WEIGHT: Final = "layer_weight"
LAYER_EXPLAINED: Final = "layer_explained_variance"

# Added by optimize_sd
TESTED: Final = "tested"
SD: Final = "sd"
SIGMA_H: Final = "sigma_h"
HISTOGRAM: Final = "histogram"  # of 1 - P, at the flattest SD and at the one used
DIRECTION: Final = "direction"
SCORE: Final = "score"
ZSCORE: Final = "zscore"
PVALUE: Final = "pvalue"
NEG_LOG10_P: Final = "neg_log10_p"
EFFECT: Final = "effect"
EFFECT_SE: Final = "effect_se"
EFFECT_DF: Final = "effect_df"  # the degrees of freedom of its P value and its interval
MEAN: Final = "mean_signal"

# Added by select
PADJ: Final = "padj"
SELECTED: Final = "selected"

STATISTICS: Final = (SELECTED, PADJ, PVALUE, NEG_LOG10_P, EFFECT, EFFECT_SE, ZSCORE, SCORE, MEAN, TESTED)

# Added by table
EFFECT_LOW: Final = "effect_low"
EFFECT_HIGH: Final = "effect_high"

PER_FEATURE: Final = (*STATISTICS, EFFECT_DF, HAS_SIGNAL, DECOMPOSED)
PER_SAMPLE: Final = (
    SIZE_FACTOR,
    PRESENT,
    SAMPLE_MEAN,
    SAMPLE_SUM,
    SAMPLE_SCALE,
    CHECKSUM,
    DUPLICATE_SET,
    LOADINGS,
    DIRECTION,
)
FLAGS: Final = (HAS_SIGNAL, DECOMPOSED, TESTED, SELECTED, PRESENT)  # the boolean variables

# The steps, in order, and what the later ones add.
DECOMPOSE: Final = "decompose"
OPTIMIZE_SD: Final = "optimize_sd"
SELECT: Final = "select"
STEPS: Final = (DECOMPOSE, OPTIMIZE_SD, SELECT)
ADDED_BY: Final = {
    OPTIMIZE_SD: (SD, SIGMA_H, CANDIDATE_SD, HISTOGRAM, DIRECTION, EFFECT_DF, *STATISTICS[2:]),
    SELECT: (PADJ, SELECTED),
}

# An annotation with one of these names is held under a prefixed one.
RESERVED: Final = frozenset(
    {
        DATA,
        DEPTH,
        HAS_SIGNAL,
        DECOMPOSED,
        SIZE_FACTOR,
        SAMPLE_MEAN,
        SAMPLE_SUM,
        SAMPLE_SCALE,
        CHECKSUM,
        CHECKSUM_PART,
        LOADINGS,
        RANK,
        CORE,
        EXPLAINED,
        PRESENT,
        DUPLICATE_SET,
    }
).union(*ADDED_BY.values())

# Methods and kinds of data
CALIBRATED: Final = "calibrated"
PUBLISHED: Final = "published"
BACKGROUND: Final = "background"  # the default method's statistic for where a mark is
MethodName = Literal["calibrated", "published"]
METHODS: Final = get_args(MethodName)
ABUNDANCE: Final = "abundance"
INTENSITY: Final = "intensity"
METHYLATION: Final = "methylation"
LOGGED: Final = "logged"
Kind = Literal["abundance", "intensity", "methylation", "logged"]
KINDS: Final = get_args(Kind)

# Attribute of a result, and default key in an AnnData
KEY: Final = "tdfe"

# Item of a step's record, and attribute (JSON) of data whose reader warned
WARNINGS: Final = "warnings"
READER_WARNINGS: Final = "tdfe_warnings"

# Attribute of data that came from scanpy's log1p
LOG_BASE: Final = "log1p_base"

# Attribute of a tree: what its layers have in common
SHARED: Final = "tdfe_share"
SHARED_SAMPLES: Final = "samples"
SHARED_FEATURES: Final = "features"

# Attributes of a coordinate
CATEGORIES: Final = "categories"
ORDERED: Final = "ordered"
PANDAS_DTYPE: Final = "pandas_dtype"
ORIGINAL_NAME: Final = "original_name"
PATH_NAME: Final = "name_outside_tree"  # of an annotation with a "/", which a tree cannot hold
ROLE: Final = "role"  # of a mode that fold made: one of the next three
FACTOR: Final = "factor"
PAIRED: Final = "paired"
UNPAIRED: Final = "unpaired"

# Attributes of a store
FORMAT_VERSION: Final = "tdfe_format"
MANIFEST: Final = "tdfe_manifest"
TOKEN: Final = "tdfe_token"
TOKEN_PREFIX: Final = "tdfe-stored-"  # a token also names the Dask array that reads its variable
CHUNK_LIST: Final = ".tdfe_chunks"  # a file in each array's folder


def vectors(dim: str) -> str:
    """Name of the variable that holds a dimension's singular vectors."""
    return f"{dim}_vectors"


def component(dim: str) -> str:
    """Name of the dimension that counts a dimension's components."""
    return f"{dim}_component"


def group_mean(group: str) -> str:
    """Column of a table that holds a compared group's mean."""
    return f"mean_{group}"


def var_column(key: str, statistic: str) -> str:
    """Column of ``adata.var`` that holds a per-feature result."""
    return f"{key}_{statistic}"


def obsm_key(key: str) -> str:
    """Entry of ``adata.obsm`` that holds the samples' coordinates."""
    return f"X_{key}"


# What decompose writes at a tree's root
ROOT_NAMES: Final = frozenset(
    {
        LAYER,
        LAYER_WEIGHT,
        LAYER_EXPLAINED,
        CORE,
        EXPLAINED,
        vectors(SAMPLE),
        vectors(LAYER),
        *map(component, (SAMPLE, INNER, LAYER)),
    }
)

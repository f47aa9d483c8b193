"""The constants of the region test. Those marked "ablated" have a row in ``benchmarks/epigenomics.py``."""

WIDTHS = (4, 8, 16, 32, 64, 128, 256)  # sites in a window; wider changes are joined from several; ablated
WEIGHT_POWER = 0.5  # a window's share of the error rate grows as this power of its sites; ablated
FEWEST_WINDOWS = 100  # that one fit of the noise rests on; ablated
FEWEST_TO_FIT = 10  # with fewer windows in all, the sites stand alone
CLEAR_BREAK = 6.0  # the log likelihood ratio at which a stretch inside a window is unchanged; ablated
JOIN_FDR = 0.05  # neighbouring pieces are joined if both pass this, whatever rate was asked; ablated

# Bounds on work

SCREEN = 2.0  # a window whose sites' z scores sum to less, in SDs, could not pass, and is not read; ablated
FIT_WINDOWS = 2**13  # of each width, that the noise is fitted on
HELD_VALUES = 3 * 2**23  # of windows x samples, in memory at once
NEARLY_ALL = 0.95  # with this share of the bins tested, few windows have none, and no pass looks for those
TRIM_ROUNDS = 2

"""Every constant of the decomposition of many samples."""

MOST_COMPONENTS = 50  # of those above noise, unless a number is asked for; as many as scanpy's PCA keeps

# Added to a feature's variance before it is scaled, in units of the median one, so that genes of a few reads
# do not make spikes; ablated in benchmarks/cells.py.
VARIANCE_FLOOR = 1.0

# Bounds on work. Raising them changes the components above noise by less than the tolerance.

BLOCK = 16  # the fewest vectors in a pass; twice as many cost half as much again, and save a pass or two
PASSES = (6, 32)  # the fewest, within which a component that is clear of noise shows, and the most
TOLERANCE = 0.007  # on a residual over its eigenvalue; a vector's cosine is then about 0.9997
LEAST_POWER = 1e-10  # of the first component's; what is weaker is rounding error
SURVEY_VALUES = 2**19  # that the kind of data is told from

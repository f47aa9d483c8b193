"""Every constant of the calibrated method.

Each has its source or its reason, or a row in ``benchmarks/ablation.py`` (marked "ablated").
"""

# Observations

LEVEL_OFFSET = 0.001  # keeps the M-value of a level of 0 or 1 finite; ablated

# Moderation

ROWS_A_SCALE = 150  # features behind each knot of the prior's scale; ablated
ROWS_A_DF = 1500  # behind each knot of its degrees of freedom, and of the groups' noise; ablated
MOST_KNOTS = 24  # ablated
MOST_PRIOR_DF = 500  # stands for infinity: Student's quantiles are within 1.3% of the normal's to P = 1e-6
LEAST_SCALE = 1e-6  # of the largest scale; keeps the fit finite where most features are tied

# Normalisation

WELSCH = 2.985  # 95% efficiency on Gaussian noise (Holland and Welsch, 1977)
CLEARLY = 3  # standard errors, by the three-sigma rule
# For the warning alone: between the null shares that show when 70% and when 30% of the features gain.
FEW_UNCHANGED = 0.6

# Hidden factors

MOST_FACTORS = 12  # ablated
FACTOR_SHARE_OF_DF = 1 / 3  # ablated
TUKEY = 4.685  # 95% efficiency on Gaussian noise (Holland and Welsch, 1977)
CLEAR_LOADING = 4  # in units of noise; ablated
SIGNAL_ALONG_FACTOR = 1.0  # the share of unexplained signal that may lie along a factor; ablated
PAST_CHANCE = 0.04  # the P at which an imbalance or a width is as likely to be signal as chance; ablated

# The null

CHANCE_SHARE = 0.4  # of an excess variance that chance could well explain; ablated
UNSEEN_LEAD = 0.5  # the share of variance that a factor is taken to have at 1 degree of freedom; ablated
SHUFFLES = 24  # ablated
MOST_OVERLAP = 0.3  # of a shuffle with the true labels, as a squared correlation; ablated
LARGEST_EXPONENT = 0.85  # of the far tail, where the shuffles show none heavier; ablated
STOREY_LAMBDA = 0.5  # Storey, Taylor and Siegmund (2004)
NULL_MARGIN = 1.05  # 1 + q, at q = 5%, for a share that is estimated (Benjamini, Krieger and Yekutieli, 2006)

# Bounds on work. Raising them changes results by rounding or sampling error alone; ablated together.

FIT_VALUES, FIT_ROWS = 2**22, (4096, 2**15)  # the sample of rows that the shared parts are fitted on
PEAK_CANDIDATES, PEAK_ROWS = 64, 2048
SCALE_ROUNDS, GROUP_ROUNDS, PEAK_ROUNDS, REGRESSION_ROUNDS = 3, 4, 8, 10
MIXTURE_ROWS, MIXTURE_ROUNDS = 4096, 12
RATIO_VALUES, RATIO_ROWS, RATIO_ROUNDS, SLOPE_ROUNDS = 2**17, 256, 12, 5
DF_GRID_SIZE = 13
FACTOR_PASSES = 8  # of the iteration that finds the factors of many samples

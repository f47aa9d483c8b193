"""The calibrated method: one model, whose limit is the plain moderated t when the data cannot say more.

It keeps the paper's two ideas, and applies them to the noise. The principal components are those of the
residuals, and the optimised SD is that of a t statistic. In the order in which they act:

==================  ============================================================================
``observations``    Values on the scale of their kind, with weights for gaps and reads
``rotation``        Each feature as b, along the tested direction, and its residuals R
``repeats``         How alike a unit's samples are, and what the other strata say of the noise
``normalisation``   The common shift of b that size factors have left
``moderation``      Variances, shrunk toward those of like features
``groups``          Groups that are not equally noisy
``leverage``        Unbalanced designs
``factors``         Hidden factors in R, and how far each has leaked into b
``statistic``       The score t
``null``            The SD of t, its far tail and the share of features that do not differ
``passes``          All of this on blocks of rows
``constants``       Every constant, with its source
==================  ============================================================================
"""

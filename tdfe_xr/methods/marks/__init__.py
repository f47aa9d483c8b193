"""Where a mark is: the bins that stand above the genome's background, in all samples together.

==============  ==========================================================
``background``  The distribution of a bin without the mark
``statistic``   Each bin's total against it, as the scores of a result
==============  ==========================================================
"""

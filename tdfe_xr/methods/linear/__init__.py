"""One linear model, fitted to every row.

===========  ==================================================================================
``columns``  Orthonormal bases
``nesting``  Samples within units, such as lanes within donors, as independent strata
``pool``     A donor's samples as one value
``model``    What a question becomes: samples, nuisance, tested columns and their nesting
``solver``   Weighted least squares for many rows at once
``nested``   The same within strata
===========  ==================================================================================
"""

from tdfe_xr.methods.linear.model import Model

__all__ = ["Model"]

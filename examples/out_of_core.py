"""A Zarr store analysed band by band: python examples/out_of_core.py [ROWS [SCHEDULER]].

With a scheduler's address, the same calls run on that Dask cluster (extra `distributed`).
"""

import sys

import dask.array as da
import numpy as np
import pandas as pd

import tdfe_xr as tx

rows = int(sys.argv[1]) if sys.argv[1:] else 500_000
if sys.argv[2:]:
    from distributed import Client

    client = Client(sys.argv[2])

# M-values of 8 controls and 8 cases, in which every 100th site differs. They are never whole in memory.
rng, chunks = da.random.default_rng(0), (250_000, -1)
differs = da.arange(rows, chunks=chunks[0]) % 100 == 0
is_case = np.arange(16) >= 8
values = rng.normal(0, 3, (rows, 1), chunks=chunks) + rng.normal(0, 0.5, (rows, 16), chunks=chunks)
values += 2 * differs[:, None] * is_case
sheet = pd.DataFrame({"group": np.where(is_case, "case", "control")})
tx.from_matrix(values.astype("float32"), samples=sheet).tdfe.save("example_sites.zarr", overwrite=True)

sites = tx.load("example_sites.zarr")
fit = sites.tdfe.decompose().tdfe.optimize_sd(contrast=("group", "case", "control")).tdfe.select()

print(fit.tdfe.summary())
print(fit.tdfe.table(selected_only=True).head())

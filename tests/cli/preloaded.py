"""What the processes of `launching` start with: the imports done, and GTM's kernels loaded."""

from support import clusters, families

import salsa_dr as sd
import salsa_dr.cli.main
import salsa_dr.execution.dask_engine
import salsa_dr.methods.base.files

for rows in (clusters(60)[0], families(60)[0]):
    sd.GTM(grid_size=4, basis_size=2, tol=1e-2).fit(rows).score(rows)

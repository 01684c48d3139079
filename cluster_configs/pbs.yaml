# PBS Professional or OpenPBS with MPI: one job that holds all its nodes.
#
#   salsa-dr submit cluster_configs/pbs.yaml -- fit gtm data.zarr -o map.zarr
#
# It needs the extra `mpi` and the cluster's own MPI library. If the time runs out, submit the same
# command again, and it resumes. docs/clusters.md lists every key.

system: pbs
backend: mpi

nodes: 4               # --nodes overrides this
cores: 32              # on each node
memory: 64GB           # on each node
time: 04:00:00         # --time overrides this
ranks_per_node: 2      # each rank runs cores / ranks_per_node threads; one rank a socket suits most

# queue: workq         # `qstat -Q` lists them
# account: my-project
# select: model=rome   # added to the request for each node

# Shell lines that run first. The job stops if one fails. A PBS job starts from your login
# environment, and takes only PATH from the shell that submitted it.
setup:
  # - module load openmpi

# launcher: mpiexec

# Any other options of qsub.
directives:
  - -l place=scatter   # each of the `nodes` on a machine of its own
  # - -m ae

logs: logs             # a folder that the nodes can write to

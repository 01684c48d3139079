# Slurm with MPI: one job that holds all its nodes. The fastest way to run a large fit.
#
#   salsa-dr submit cluster_configs/slurm.yaml -- fit gtm data.zarr -o map.zarr
#
# It needs the extra `mpi` and the cluster's own MPI library. docs/clusters.md lists every key.

system: slurm
backend: mpi

nodes: 4               # --nodes overrides this
cores: 32              # on each node
memory: 64GB           # on each node
time: 04:00:00         # --time overrides this
ranks_per_node: 2      # each rank runs cores / ranks_per_node threads; one rank a socket suits most

# queue: compute       # the partition; `sinfo` lists them
# account: my-project

# Shortly before the time limit the job saves its work. It then queues itself again, at most this
# many times, and resumes.
requeue: 3

# Shell lines that run first. The job stops if one fails.
setup:
  # - module load openmpi

# If the job stops because the launcher and MPI do not match, name the interface that your MPI
# speaks (`srun --mpi=list`), or use its own launcher.
# launcher: srun --mpi=pmix
# launcher: mpiexec

# Any other options of sbatch.
directives:
  # - --qos=long
  # - --mail-type=END,FAIL

logs: logs             # a folder that the nodes can write to

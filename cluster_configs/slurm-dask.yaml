# Slurm with Dask: a small driver job, which submits one job for each worker. Work starts with the
# first worker, and a lost worker is replaced. It needs no MPI, and suits a busy queue.
#
#   salsa-dr submit cluster_configs/slurm-dask.yaml -- fit gtm data.zarr -o map.zarr
#
# Compute nodes must be allowed to run sbatch. docs/clusters.md lists every key.

system: slurm
backend: dask

nodes: 4               # worker jobs; --nodes overrides this
cores: 32              # of each worker job
memory: 64GB           # of each worker job
time: 04:00:00         # of every job; --time overrides this

driver_cores: 4
driver_memory: 16GB

# queue: compute       # the partition; `sinfo` lists them
# account: my-project
# interface: ib0       # the network between the nodes; `ip address` lists them

# Shortly before the time limit the driver saves its work. It then queues itself again, at most
# this many times, and resumes with new workers.
requeue: 3

# Shell lines that run first in every job. The job stops if one fails.
setup:
  # - module load python

# Any other options of sbatch, for every job.
directives:
  # - --qos=long

# A folder that all nodes share. While the job runs, it also holds the cluster's TLS credentials,
# which only you can read.
logs: logs

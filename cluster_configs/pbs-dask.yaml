# PBS Professional or OpenPBS with Dask: a small driver job, which submits one job for each worker.
# Work starts with the first worker, and a lost worker is replaced. It needs no MPI.
#
#   salsa-dr submit cluster_configs/pbs-dask.yaml -- fit gtm data.zarr -o map.zarr
#
# Compute nodes must be allowed to run qsub. If the time runs out, submit the same command again,
# and it resumes. docs/clusters.md lists every key.

system: pbs
backend: dask

nodes: 4               # worker jobs; --nodes overrides this
cores: 32              # of each worker job
memory: 64GB           # of each worker job
time: 04:00:00         # of every job; --time overrides this

driver_cores: 4
driver_memory: 16GB

# queue: workq         # `qstat -Q` lists them
# account: my-project
# interface: ib0       # the network between the nodes; `ip address` lists them

# Shell lines that run first in every job. The job stops if one fails. A PBS job starts from your
# login environment, and takes only PATH from the shell that submitted it.
setup:
  # - module load python

# Any other options of qsub, for every job.
directives:
  # - -m a

# A folder that all nodes share. While the job runs, it also holds the cluster's TLS credentials,
# which only you can read.
logs: logs

# A Dask cluster that is already running. The command runs on this machine, in the background, and
# goes on after you log out.
#
#   salsa-dr submit cluster_configs/dask-scheduler.yaml -- fit gtm data.zarr -o map.zarr
#
# Scheduler and workers need the same version of salsa-dr, and must see the same files. A few worker
# processes with many threads each work best. docs/clusters.md lists every key.

system: local          # or slurm or pbs, to run the command itself as a batch job
backend: dask

# An address, or the file written by `dask scheduler --scheduler-file`.
scheduler: tls://scheduler.example.org:8786

# Your credentials, unless Dask's own configuration names them. Whoever can reach a scheduler
# without TLS can run code as its owner.
# tls_ca_file: ~/.dask/ca.pem
# tls_cert: ~/.dask/client.pem
# tls_key: ~/.dask/client.key

cores: 2               # what the command may use on this machine, for work too small to spread

# Shell lines that run first. The job stops if one fails.
setup:
  # - export AWS_PROFILE=research

logs: logs

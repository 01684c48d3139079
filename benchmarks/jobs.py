"""Running a benchmark's parts by name, and its jobs in processes of their own."""

import json
import subprocess
import sys
import warnings
from pathlib import Path

from common import MPIEXEC, Report


def in_a_process(job, *arguments, launcher=()):
    """Run a job of the running script by itself, so that its memory and engine are its own."""
    line = [*launcher, sys.executable, sys.argv[0], "--job", job.__name__, *map(str, arguments)]
    return json.loads(subprocess.run(line, check=True, stdout=subprocess.PIPE).stdout)


def on_engine(job, engine, workers):
    """Run `job(engine, threads or processes)` on so many workers."""
    if engine == "mpi":
        return in_a_process(job, engine, 1, launcher=[MPIEXEC, "-n", str(workers)])
    return in_a_process(job, engine, workers)


def peak_gib():
    """Return the most memory that this process has held. Unlike getrusage, not its parent's."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 2**20


def option(name):
    """Return the value of --name=VALUE, if it was given."""
    return next((w.partition("=")[2] for w in sys.argv if w.startswith(f"--{name}=")), None)


def main(parts, jobs=()):
    """Run the parts that the command line names, or all; or one job."""
    from salsa_dr.execution.resources import launcher_rank

    warnings.simplefilter("ignore")
    if sys.argv[1:2] == ["--job"]:
        result = {job.__name__: job for job in jobs}[sys.argv[2]](*sys.argv[3:])
        if launcher_rank() == 0:
            print(json.dumps(result))
        return
    report, named = Report(), {part.__name__: part for part in parts}
    for name in [word for word in sys.argv[1:] if not word.startswith("--")] or named:
        named[name](report)
    report.finish()

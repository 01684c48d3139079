"""`submit` without a queue: its checks, its scripts run by bash, and background jobs."""

import json
import os
import re
import shlex
import signal
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from distributed import LocalCluster, Security
from support import command_line, run

import salsa_dr as sd
from salsa_dr.cli.main import cli
from salsa_dr.errors import InputError
from salsa_dr.execution.jobs import following
from salsa_dr.execution.jobs.dask_workers import credentials

EXAMPLES = Path(__file__).resolve().parents[3] / "cluster_configs"
INGEST = ("ingest", "few.smi", "-o", "few.zarr")
SLURM = {"system": "slurm", "backend": "mpi", "nodes": 3, "cores": 8, "ranks_per_node": 2}
LOCAL = {"system": "local", "backend": "threads", "cores": 1}
ODD_TEXT = ["$(touch run)", "`touch run`", "a 'b' \"c\"; *", "x\n#SBATCH --nodes=9", "\\ ~ é"]


def submit(config, *options, command=INGEST):
    line = ["submit", str(config), *options, "--", *command]
    return CliRunner().invoke(cli, line, catch_exceptions=False)


def script(config, *options, **command):
    done = submit(config, "--dry-run", *options, **command)
    assert done.exit_code == 0, done.stderr
    return done.stdout


def execute(text):
    """Run a job's script from another folder, as a queue may; return what the recorder saw."""
    Path("logs").mkdir(exist_ok=True)
    subprocess.run(["bash"], input=text, text=True, check=True, cwd="..")
    return json.loads(Path("record.json").read_text())


@pytest.mark.parametrize(
    "name", ["slurm", "slurm-dask", "pbs", "pbs-dask", "dask-scheduler"], ids=str
)
def test_the_examples_work_also_with_every_comment_taken_up(folder, name):
    text = (EXAMPLES / f"{name}.yaml").read_text()
    full = re.sub(r"(?m)^( *)# (?=- |[a-z_]+: )(?!launcher: mpiexec|tls_)", r"\1", text)
    assert full != text
    for variant in (text, full):
        Path("c.yaml").write_text(variant)
        subprocess.run(["bash", "-n"], input=script("c.yaml"), text=True, check=True)
    assert sorted(os.listdir()) == ["c.yaml", "few.smi"]


def test_slurm_is_asked_for_what_the_configuration_and_options_say(configure):
    config = configure(**SLURM, memory="2GiB", time="1h", queue="big", directives=["--qos long"])
    text = script(config, "--nodes=5", "--time=12:00:00", "--after=7", "--after=8")
    assert set(re.findall("^#SBATCH (.*)", text, re.MULTILINE)) >= {
        "--nodes=5",
        "--ntasks-per-node=2",
        "--cpus-per-task=4",
        "--mem=2048M",
        "--time=720",
        "--partition=big",
        "--dependency=afterok:7:8",
        "--signal=B:USR1@180",
        "--qos long",
    }


def test_pbs_is_asked_for_what_the_configuration_and_options_say(configure):
    keys = {"memory": "2GiB", "time": "1d2h", "account": "my lab", "select": "model=rome"}
    text = script(configure(**SLURM | keys | {"system": "pbs"}), "--after=7.head")
    assert set(re.findall("^#PBS (.*)", text, re.MULTILINE)) >= {
        "-l select=3:ncpus=8:mpiprocs=2:ompthreads=4:mem=2048mb:model=rome",
        "-l walltime=26:00:00",
        "-A 'my lab'",
        "-W depend=afterok:7.head",
        "-S /bin/bash",
    }


@pytest.mark.parametrize("system", ["slurm", "pbs"])
def test_ranks_and_threads_fill_the_allocation_exactly(configure, program, system):
    program()
    config = configure(**SLURM | {"system": system}, memory="8GiB", launcher="./recorder -v")
    record = execute(script(config))
    line = " ".join(record["arguments"])
    assert line.startswith("-v -n 6 ")
    assert "ingest --backend mpi --workers 4 --memory 2048MiB few.smi" in line
    assert record["variables"]["OPENBLAS_NUM_THREADS"] == "4"


def test_the_commands_own_smaller_values_are_kept(configure):
    text = script(
        configure(**SLURM, memory="8GiB"), command=[*INGEST, "--workers=1", "--memory=1G"]
    )
    assert "ingest --backend mpi few.smi -o few.zarr --workers=1 --memory=1G" in text


def test_a_command_with_no_engine_gets_one_process(configure):
    text = script(configure(**SLURM), "--after=1", command=["info", "map.zarr"])
    assert "--nodes=1\n" in text
    assert "srun" not in text


@pytest.mark.parametrize("system", ["slurm", "pbs", "local"])
def test_arguments_reach_the_job_as_text(configure, program, folder, system):
    for name in ODD_TEXT:
        Path(name).touch()
    config = configure(**LOCAL | {"system": system}, python=program(), setup=["export A=$((1+1))"])
    record = execute(script(config, command=["ingest", "-o", "$HOME", "--", *ODD_TEXT]))
    assert record["arguments"][-len(ODD_TEXT) - 3 :] == ["-o", "$HOME", "--", *ODD_TEXT]
    assert record["variables"]["A"] == "2"
    assert not list(folder.parent.rglob("run"))


@pytest.mark.parametrize(
    ("keys", "options", "command", "message"),
    [
        ({}, [], ["ingest", "absent.smi", "-o", "x.zarr"], "absent.smi does not exist"),
        ({}, [], [*INGEST, "--reuse", "old.zarr"], "old.zarr does not exist"),
        ({}, [], ["ingest", "few.smi", "-o", "few.smi"], "overlaps the input"),
        ({}, [], [*INGEST, "--workers", "5"], "more than the 4 core"),
        ({"memory": "8GB"}, [], [*INGEST, "--memory", "5GB"], "--memory is more than"),
        ({}, [], [*INGEST, "--memory", "lots"], "not an amount of memory"),
        ({}, [], [*INGEST, "--backend", "dask"], "configuration is for mpi"),
        ({}, [], [*INGEST, "--scheduler", "127.0.0.1:1"], "key 'scheduler'"),
        ({}, [], [*INGEST, "--delimiter", ":"], "lone ':'"),
        ({}, [], ["submit", "cluster.yaml", "info"], "cannot run `submit`"),
        ({}, ["--after", "7\necho"], INGEST, "the id that submit printed"),
        ({"directives": ["-N4"]}, [], INGEST, "key 'nodes'"),
        ({"directives": ["--output=x"]}, [], INGEST, "key 'logs'"),
        ({"directives": ["qos=long"]}, [], INGEST, "starting with '-'"),
        ({"system": "pbs", "directives": ["-l select=2"]}, [], INGEST, "keys 'nodes'"),
        ({"system": "pbs", "directives": ["-lplace=free,walltime=9"]}, [], INGEST, "key 'time'"),
        ({"logs": "a\\b"}, [], INGEST, "cannot write logs"),
        ({"logs": "few.smi/logs"}, [], INGEST, "Cannot write logs"),
        ({}, [], INGEST, "sbatch is not on the PATH"),
    ],
)
def test_a_mistake_stops_submission(configure, monkeypatch, keys, options, command, message):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match=message):
        submit(configure(**SLURM | keys), *options, command=command)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["injest", "few.smi"], "No such command"),
        ([*INGEST, "--fingerprnt", "maccs"], "No such option"),
        (["ingest", "few.smi"], "Missing option"),
        (["fit"], "Missing command"),
        (["fit", "gtm", "few.smi", "-o", "map.zarr", "--cooling", "fast"], "cooling"),
    ],
)
def test_a_wrong_argument_stops_submission(configure, command, message):
    done = submit(configure(**SLURM), "--dry-run", command=command)
    assert (done.exit_code, done.stdout) == (2, "")
    assert message in done.stderr


def test_an_earlier_job_may_write_the_input(configure):
    command = ["salsa-dr", "fit", "gtm", "later.zarr", "-o", "map.zarr"]
    done = submit(configure(**SLURM), "--dry-run", "--after=7", command=command)
    assert "later.zarr is not there yet" in done.stderr
    assert "salsa_dr fit gtm --backend mpi" in done.stdout


def test_waiting_shows_the_log_and_returns_the_status(configure, program, folder):
    done = submit(configure(**LOCAL, python=program(), setup="export STATUS=7"), "--wait")
    job = done.stdout.strip()
    assert done.exit_code == 7
    assert f"Cancel: kill {job}" in done.stderr
    assert "recorded" in done.stderr
    log = Path(re.search("Log: +(.*)", done.stderr)[1])
    assert log.parent == folder / "logs"
    assert "recorded" in log.read_text()


def test_a_failing_setup_line_stops_the_job(configure, program):
    done = submit(configure(**LOCAL, python=program(), setup=["modle load x", "true"]), "--wait")
    assert done.exit_code == 127
    assert "modle: command not found" in done.stderr
    assert not Path("record.json").exists()


def test_a_job_killed_outright_is_a_failure(configure):
    done = submit(configure(**LOCAL, setup="kill -9 $$"), "--wait")
    assert done.exit_code == 1
    assert "left no exit status" in done.stderr


def test_ctrl_c_leaves_the_job_and_cancelling_lets_it_save(configure, program, until):
    saver = "#!/bin/sh\ntrap 'sleep 1; echo saved; exit 143' TERM\necho began\n"
    config = configure(
        **LOCAL, python=program(text=saver + "for _ in $(seq 300); do sleep 1; done")
    )
    line = command_line("submit", config, "--wait", "--", *INGEST)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    # A test run that was started in the background would pass on its indifference to Ctrl-C.
    with subprocess.Popen(
        ["env", "--default-signal=INT", *line], process_group=0, **pipes
    ) as waiter:
        job = int(waiter.stdout.readline())
        assert "began\n" in iter(waiter.stderr.readline, "")
        os.killpg(waiter.pid, signal.SIGINT)
        assert f"kill {job}" in waiter.stderr.read()
    assert waiter.returncode == 130
    os.kill(job, signal.SIGTERM)
    log = Path(f"logs/salsa-ingest-{job}.log")
    until(lambda: "ended" in log.read_text())
    assert log.read_text().endswith("saved\nThe job ended with status 143.\n")


def test_a_job_on_a_running_scheduler(configure, folder):
    with credentials(folder) as private:
        cert, key = str(private / "cert.pem"), str(private / "key.pem")
        files = {
            f"tls_{role}_{part}": path
            for role in ("client", "scheduler", "worker")
            for part, path in (("cert", cert), ("key", key))
        }
        with LocalCluster(
            n_workers=1,
            threads_per_worker=1,
            security=Security(require_encryption=True, tls_ca_file=cert, **files),
            dashboard_address="127.0.0.1:0",
        ) as cluster:
            keys = LOCAL | {"backend": "dask", "scheduler": cluster.scheduler_address}
            with pytest.raises(InputError, match="Cannot connect"):
                submit(configure(**keys))
            with pytest.raises(InputError, match=r"TLS file .*absent\.pem does not exist"):
                submit(configure(**keys, tls_ca_file=cert, tls_cert="absent.pem"))
            config = configure(**keys, tls_ca_file=cert, tls_cert=cert, tls_key=key)
            run("submit", config, "--wait", "--", *INGEST)
            assert cluster.scheduler.n_tasks > 0
    assert sd.open_dataset("few.zarr").shape == (3, 2048)


def test_pbs_is_followed_through_a_silent_spell(configure, program, folder, monkeypatch):
    """The stand-ins answer as OpenPBS 23 does; the job runs while its server is unreachable."""
    program("qsub", "#!/bin/sh\ncat > ../job.sh\necho 12.head\n")
    program(
        "qstat",
        """#!/bin/bash
        echo >> asked
        case $(wc -l < asked) in
            1) echo '    job_state = Q';;
            2) echo 'qstat: cannot connect to server' >&2; exit 255;;
            3) PBS_JOBID=12.head STATUS=3 bash job.sh; echo '    job_state = E';;
            *) echo 'qstat: Unknown Job Id 12.head' >&2; exit 153;;
        esac""",
    )
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    done = submit(configure(**LOCAL | {"system": "pbs"}, python=program()), "--wait")
    assert (done.exit_code, done.stdout) == (3, "12.head\n")
    for text in ("qdel 12.head", "is queued", "PBS does not answer", "recorded"):
        assert text in done.stderr


@pytest.fixture
def queue(configure, program, folder, monkeypatch):
    """Put stand-ins for a system's programs on the PATH. They answer for job 7 with `answer`."""

    def install(system, answer):
        for name in ("sbatch", "qsub"):
            program(name, f"#!/bin/sh\ncat > {shlex.quote(str(folder))}/job.sh\necho 8\n")
        for name in ("squeue", "qstat"):
            program(name, f"#!/bin/bash\n{answer}\n")
        monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
        Path("logs").mkdir()
        return configure(**LOCAL | {"system": system})

    return install


PURGED = "echo 'slurm_load_jobs error: Invalid job id specified' >&2; exit 1"
HISTORY = '[[ $1 == -x ]] || exit 35; echo "    Exit_status = {}"'


@pytest.mark.parametrize(
    ("system", "answer", "logged", "outcome"),
    [
        ("slurm", "echo RUNNING None", None, "waits"),
        ("slurm", "echo COMPLETED None", None, "starts"),
        ("slurm", "echo TIMEOUT TimeLimit", None, "did not succeed"),
        ("slurm", PURGED, 0, "starts"),
        ("slurm", PURGED, 2, "did not succeed"),
        ("slurm", PURGED, None, "leave out --after 7"),
        ("pbs", "echo '    job_state = R'", None, "waits"),
        ("pbs", HISTORY.format(0), None, "starts"),
        ("pbs", HISTORY.format(-29), None, "did not succeed"),
        ("pbs", "exit 153", 0, "starts"),
        ("pbs", "exit 153", None, "leave out --after 7"),
    ],
)
def test_a_job_may_follow_one_that_has_ended(queue, system, answer, logged, outcome):
    config = queue(system, answer)
    if logged is not None:
        Path("logs/salsa-ingest-7.log").write_text(f"The job ended with status {logged}.\n")
    if outcome in ("waits", "starts"):
        assert submit(config, "--after=7").stdout == "8\n"
        assert ("afterok:7" in Path("job.sh").read_text()) == (outcome == "waits")
    else:
        with pytest.raises(InputError, match=outcome):
            submit(config, "--after=7")
        assert not Path("job.sh").exists()


@pytest.mark.parametrize(
    ("answer", "appears", "status"),
    [(PURGED, True, 0), ("echo COMPLETED None", False, 0), (PURGED, False, 1)],
)
def test_waiting_outlasts_a_file_system_that_is_slow_to_show_the_log(
    queue, monkeypatch, answer, appears, status
):
    naps = []

    def sleep(seconds):
        naps.append(seconds)
        if appears and sum(naps) >= 60:
            Path("logs/salsa-ingest-8.log").write_text("The job ended with status 0.\n")

    monkeypatch.setattr(following, "time", SimpleNamespace(sleep=sleep))
    assert submit(queue("slurm", answer), "--wait").exit_code == status


def test_a_job_does_not_take_itself_for_a_task_of_the_step_that_submitted_it(
    configure, program, monkeypatch
):
    text = script(configure(**LOCAL | {"system": "slurm"}, python=program()))
    for name, value in {"PMI_SIZE": "4", "PMI_RANK": "0", "PMI_FD": "9", "PMI_DEBUG": "1"}.items():
        monkeypatch.setenv(name, value)
    assert [name for name in execute(text)["variables"] if "PMI_" in name] == ["PMI_DEBUG"]


@pytest.mark.parametrize("launcher", ["srun --mpi=pmix", "/opt/slurm/bin/srun", "mpiexec"])
def test_only_srun_is_told_the_cores_of_a_task(configure, launcher):
    text = script(configure(**SLURM, launcher=launcher))
    assert ("SRUN_CPUS_PER_TASK=4" in text) == (launcher != "mpiexec")

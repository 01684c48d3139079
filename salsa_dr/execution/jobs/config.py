"""A cluster's configuration file, read and checked."""

import difflib
import re
import shlex
import sys
from collections import Counter
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pydantic
import yaml
from pydantic import AfterValidator, BeforeValidator, ByteSize, NonNegativeInt, PositiveInt

from salsa_dr.errors import InputError

_UNITS = {"d": "days", "h": "hours", "m": "minutes", "s": "seconds"}
# What sbatch and qsub call the things that we have keys for.
_SYNONYMS = {"partition": "queue", "walltime": "time", "mem": "memory", "ncpus": "cores"}


def _duration(text: str | timedelta) -> timedelta:
    """Read `90m`, `1d12h` or `[DAYS-]HH:MM:SS`. Slurm and PBS disagree about a bare number."""
    if isinstance(text, timedelta):
        return text
    clock = r"(?:(?P<days>\d+)-)?(?P<hours>\d+):(?P<minutes>[0-5]\d):(?P<seconds>[0-5]\d)"
    units = "".join(rf"(?:(?P<{name}>\d+){letter})?" for letter, name in _UNITS.items())
    match = re.fullmatch(clock, str(text)) or re.fullmatch(units, str(text))
    if match and (span := timedelta(**{k: int(v) for k, v in match.groupdict("0").items()})):
        return span
    raise ValueError("give a time such as 04:00:00, 2-00:00:00, 90m or 4h")


def _enough_memory(size: ByteSize) -> ByteSize:
    if size < 100_000_000:
        raise ValueError("give at least 100MB, with a unit, as in 64GB")
    return size


def _job_name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z][\w.+-]*", text, re.ASCII):
        raise ValueError("start with a letter, and use only letters, digits and . _ + -")
    return text


def _line(text: str) -> str:
    if not text.isprintable():
        raise ValueError("give a single line")
    return text


def _words(text: str) -> str:
    shlex.split(text)
    return text


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


Duration = Annotated[
    timedelta,
    BeforeValidator(_duration),
    pydantic.PlainSerializer(lambda span: f"{span.total_seconds():.0f}s"),
]
Memory = Annotated[ByteSize, AfterValidator(_enough_memory)]
Line = Annotated[str, AfterValidator(_line)]
Words = Annotated[Line, AfterValidator(_words)]
Location = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]


class Config(pydantic.BaseModel, extra="forbid", frozen=True):
    """Where and how a command runs. docs/clusters.md describes each key."""

    system: Literal["slurm", "pbs", "local"]
    backend: Literal["mpi", "dask", "threads"]
    cores: PositiveInt
    nodes: PositiveInt = 1
    memory: Memory | None = None
    time: Duration | None = None
    queue: Line | None = None
    account: Line | None = None
    name: Annotated[str, AfterValidator(_job_name)] | None = None
    logs: Location = pydantic.Field(Path("logs"), validate_default=True)
    setup: Annotated[list[str], BeforeValidator(_listed)] = []
    python: Line = sys.executable
    directives: Annotated[list[Words], BeforeValidator(_listed)] = []
    requeue: NonNegativeInt = 0
    warning: Duration | None = None
    select: Line | None = None
    ranks_per_node: PositiveInt = 1
    launcher: Words | None = None
    driver_cores: PositiveInt | None = None
    driver_memory: Memory | None = None
    interface: Line | None = None
    scheduler: Line | None = None
    tls_ca_file: Location | None = None
    tls_cert: Location | None = None
    tls_key: Location | None = None

    @property
    def starts_dask(self) -> bool:
        """Whether the job starts a Dask cluster of its own."""
        return self.backend == "dask" and self.scheduler is None

    @pydantic.model_validator(mode="after")
    def _check_together(self) -> Self:
        queued, slurm = self.system != "local", self.system == "slurm"
        for keys, applies, need in [
            ("time queue account directives", queued, "system: slurm or pbs"),
            ("requeue warning", slurm, "system: slurm"),
            ("select", self.system == "pbs", "system: pbs"),
            ("ranks_per_node launcher", self.backend == "mpi", "backend: mpi"),
            ("scheduler", self.backend == "dask", "backend: dask"),
            ("driver_cores driver_memory interface", self.starts_dask, "Dask worker jobs"),
            ("tls_ca_file tls_cert tls_key", self.scheduler, "the address of a scheduler"),
        ]:
            for key in keys.split():
                if key in self.model_fields_set and not applies:
                    raise ValueError(f"{key!r} applies only with {need}; remove it")
        spreads = self.backend == "mpi" or self.starts_dask
        if spreads and not queued:
            raise ValueError("system: local needs backend: threads, or a running Dask `scheduler`")
        if self.nodes > 1 and not spreads:
            raise ValueError("only MPI ranks and Dask worker jobs can use more than one node")
        if self.cores % self.ranks_per_node:
            raise ValueError(
                f"{self.ranks_per_node} ranks cannot share a node's {self.cores} cores evenly; "
                "make 'cores' a multiple of 'ranks_per_node'"
            )
        if self.warning and self.time and self.warning >= self.time:
            raise ValueError(f"'warning' ({self.warning}) must be less than 'time' ({self.time})")
        if (self.tls_ca_file or self.tls_cert or self.tls_key) and not (
            self.tls_ca_file and self.tls_cert
        ):
            raise ValueError("TLS needs both 'tls_ca_file' and 'tls_cert'")
        return self


def read_config(path: Path, **overrides: str | int | None) -> Config:
    """Read a configuration file. `overrides` that are not None replace its values."""
    try:
        text = path.read_bytes()
        # BaseLoader leaves values as text: YAML would turn 12:00:00 and 0123 into other numbers.
        values = yaml.load(text, yaml.BaseLoader)
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"Cannot read the configuration {path}: {error}") from error
    if not isinstance(values, dict):
        raise InputError(f"{path} must hold `key: value` lines; cluster_configs/ has examples.")
    keys = Counter(key.value for key, _ in yaml.compose(text, yaml.BaseLoader).value)
    if repeated := [key for key, count in keys.items() if count > 1]:
        raise InputError(f"{path} sets {repeated[0]!r} more than once. Keep one.")

    given = {key: value for key, value in overrides.items() if value is not None}
    try:
        return Config.model_validate({k: v for k, v in values.items() if v != ""} | given)
    except pydantic.ValidationError as error:
        # A misspelt key also leaves the right one missing, and explains it better.
        first = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        raise InputError(_explain(first, path, set(given))) from None


def _explain(problem: Mapping[str, Any], path: Path, overridden: set[str]) -> str:
    reason = problem["msg"].removeprefix("Value error, ")
    if not problem["loc"]:
        return f"{path}: {reason}."
    key = problem["loc"][0]
    if problem["type"] == "missing":
        return f"{path} lacks the key {key!r}. Add it; cluster_configs/ has examples."
    if problem["type"] == "extra_forbidden":
        near = difflib.get_close_matches(_SYNONYMS.get(key, key), Config.model_fields, 1)
        advice = f"Did you mean {near[0]!r}?" if near else f"Use {', '.join(Config.model_fields)}."
        return f"{path} has the unknown key {key!r}. {advice}"
    if isinstance(problem["input"], dict):
        reason = "put quotes around a line that contains ': '"
    source = f"--{key}" if key in overridden else f"{path}: {key!r}"
    return f"{source} cannot be {problem['input']!r}: {reason[0].lower()}{reason[1:]}."

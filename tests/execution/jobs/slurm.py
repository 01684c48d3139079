"""Working on the cluster that `cluster/start` makes, and breaking it."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from support import COMMAND

SCRIPTS = Path(__file__).with_name("cluster")
NODES = ["node1", "node2", "node3"]


def entering(pid):
    """Return the words that run a command on the host that the `unshare` with this id began."""
    namespaces = ["--net", "--uts", "--ipc", "--mount", f"--pid=/proc/{pid}/ns/pid_for_children"]
    return ["nsenter", f"--target={pid}", *namespaces]


class Slurm:
    def __init__(self, process, home):
        self.process, self.home = process, Path(home)
        own = {"SLURM_CONF": f"{home}/slurm.conf", "TMPDIR": f"{home}/tmp"}
        self.environment = os.environ | own

    def line(self, *command, on="login", folder=None):
        node = [] if on == "login" else entering(self._pid(on))
        inside = ["env", f"--chdir={folder or Path.cwd()}", *map(str, command)]
        return [*entering(self.process.pid), *node, *inside]

    def run(self, *command, status=0, **where):
        line = self.line(*command, **where)
        done = subprocess.run(
            line, env=self.environment, capture_output=True, text=True, timeout=300
        )
        assert status is None or done.returncode == status, done.stderr
        return done

    def submit(self, *arguments, status=0):
        """Return the job's id, its log, and what `submit` said."""
        done = self.run(COMMAND, "submit", *arguments, status=status)
        return done.stdout.strip(), Path(re.search("Log: +(.*)", done.stderr)[1]), done.stderr

    def hurry(self, job):
        """Spare a requeued job the two minutes that Slurm makes it wait."""
        self.run("scontrol", "update", f"JobId={job}", "TimeLimit=30", "StartTime=now+2")

    def jobs(self):
        return self.run("squeue", "--noheader", "--format=%i").stdout.split()

    def state(self, job):
        return self.run("squeue", "-h", "--states=all", "--format=%T", "-j", job).stdout.strip()

    def is_idle(self):
        states = self.run("sinfo", "-h", "--partition=all", "--format=%D %T", status=None).stdout
        return states.split() == [str(len(NODES)), "idle"]

    @contextmanager
    def delayed(self, node, seconds):
        line = self.line(sys.executable, SCRIPTS / "delay.py", node, seconds)
        with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as relay:
            assert relay.stdout.readline() == b"delaying\n"
            yield

    @contextmanager
    def cut_off(self, node):
        """Lose the node's packets. It goes on running, and still reaches the shared files."""
        self.run("ip", "link", "set", node, "nomaster")
        try:
            yield
        finally:
            self.run("ip", "link", "set", node, "master", "eth0")

    @contextmanager
    def frozen(self, node):
        """Stop the node as a whole. Afterwards, its processes go on from where they were."""
        with self.cut_off(node):
            self.run("sh", "-c", "kill -STOP -1", on=node)  # which reaches only the node's own
            try:
                yield
            finally:
                self.run("sh", "-c", "kill -CONT -1", on=node)

    @contextmanager
    def powered_off(self, node):
        """End the node without a word to any other host. Afterwards, it boots again."""
        self.run("ip", "link", "set", node, "nomaster")
        self.run("sh", "-c", f"kill -KILL {self._pid(node)}")
        try:
            yield
        finally:
            self.run(SCRIPTS / "power-on", node.removeprefix("node"), folder=self.home)

    def _pid(self, node):
        return int((self.home / f"{node}.pid").read_text())

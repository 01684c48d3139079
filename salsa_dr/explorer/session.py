"""The one object that answers the page, whether a server or a notebook carries its requests."""

import json
import logging
import secrets
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from salsa_dr.errors import InputError, SalsaError
from salsa_dr.explorer import requests
from salsa_dr.explorer.index.indexed_map import IndexedMap
from salsa_dr.explorer.jobs import Dropped, Job
from salsa_dr.explorer.messages import Answer
from salsa_dr.explorer.queries import finding, overview, records, selections, views
from salsa_dr.plots.scene import Scene
from salsa_dr.storage import paths
from salsa_dr.storage.dataset import TemporaryFolder

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)

WAIT_SECONDS = 0.25  # before a request is told that its answer is pending
MOST_JOBS = 48
_KEPT_MAPS, _KEPT_FILES = 16, 4


@dataclass(frozen=True)
class _OpenMap:
    """A map, and the key of the one that its rows were chosen on."""

    indexed: IndexedMap
    parent: Answer | None = None
    folder: TemporaryFolder | None = None


class Session:
    """Answers requests about a scene, and about maps of its selections. It opens no port.

    A request is JSON, as `requests` describes. An answer that takes long says that it is
    "pending", and the same request is then sent again. Work stops when nobody asks any more.
    """

    def __init__(self, scene: Scene, hover: Sequence[str] | None = None) -> None:
        hover = [hover] if isinstance(hover, str) else list(hover or ())
        self._maps: dict[str | None, _OpenMap] = {None: _OpenMap(IndexedMap(scene, hover))}
        self._jobs: dict[str, Job[Answer]] = {}
        self._files: dict[str, tuple[Path, TemporaryFolder]] = {}
        self._lock = threading.Lock()
        self._queries: dict[
            str, tuple[type[requests.Request], Callable[[IndexedMap, Any], Answer]]
        ] = {
            "meta": (requests.Request, self._meta),
            "column": (requests.ColumnRequest, overview.column),
            "view": (requests.ViewRequest, views.view),
            "sample": (requests.SampleRequest, views.sample),
            "labels": (requests.LabelsRequest, _labels),
            "rows": (requests.RowsRequest, records.rows),
            "card": (requests.CardRequest, _card),
            "find": (requests.FindRequest, finding.find),
            "count": (requests.ChoiceRequest, selections.count),
            "list": (requests.ListRequest, selections.list_rows),
            "histogram": (requests.HistogramRequest, selections.histogram),
            "save": (requests.SaveRequest, self._save),
            "remap": (requests.ChoiceRequest, self._remap),
        }

    @property
    def title(self) -> str:
        return self._maps[None].indexed.scene.title

    def prepare(self) -> None:
        """Make what the first picture needs, with progress. Otherwise the first request does."""
        indexed = self._maps[None].indexed
        Job(partial(views.prepare, indexed)).result()

    def warm_up(self) -> None:
        """Start on what cards need, so that the first is quick."""
        indexed = self._maps[None].indexed
        job = Job(partial(_card, indexed, requests.CardRequest(ask="card", row=0)))
        job.finish_unasked()
        with self._lock:
            self._jobs["warming up"] = job

    def answer(self, request: object) -> Answer:
        """Return the answer, an "error" in words, or what is "pending". Any thread may call it."""
        try:
            key = json.dumps(request, sort_keys=True)
            job = self._job(key, request)
            if not job.wait(WAIT_SECONDS):
                task = job.task
                pending = {"title": task.description, "done": task.done, "total": task.total}
                return job.interim | {"pending": pending}
            with self._lock:
                self._jobs.pop(key, None)
            return job.future.result()
        except Dropped:  # just as it was asked for again
            return {"pending": {"title": "Working", "done": 0, "total": None}}
        except (SalsaError, OSError) as error:
            return {"error": str(error)}
        except Exception as error:
            log.exception("The explorer could not answer a request.")
            return {"error": f"That failed unexpectedly ({type(error).__name__}: {error})."}

    def frame(
        self, selection: Answer, map: str | None = None, axes: Sequence[int] | None = None
    ) -> "pd.DataFrame":
        """Return the rows of a selection, as `select` would. It waits for them."""
        from salsa_dr.explorer.queries import exporting

        fields = {"ask": "frame", "selection": selection, "map": map, "axes": axes}
        request = _parsed(requests.ChoiceRequest, fields)
        return Job(partial(exporting.frame, self._map(map).indexed, request)).result()

    def file(self, token: str) -> Path:
        """Return the file that a request to save wrote."""
        if token not in self._files:
            raise InputError("That file is no longer kept. Save the rows again.")
        return self._files[token][0]

    def close(self) -> None:
        """Stop all work, and remove the saved files that were kept for downloading."""
        with self._lock:
            for job in self._jobs.values():
                job.drop()
            self._files.clear()

    def _map(self, key: str | None) -> _OpenMap:
        if key not in self._maps:
            raise InputError("That map is no longer kept. Go back to the first one.")
        return self._maps[key]

    def _job(self, key: str, fields: object) -> Job[Answer]:
        with self._lock:
            self._jobs = {
                other: job
                for other, job in self._jobs.items()
                if not (job.is_abandoned and job.future.done())
            }
            if key in self._jobs:
                return self._jobs[key]
            name = fields.get("ask") if isinstance(fields, dict) else None
            if not isinstance(name, str) or name not in self._queries:
                raise InputError(f"A request's 'ask' is one of: {', '.join(self._queries)}.")
            if sum(not job.future.done() for job in self._jobs.values()) >= MOST_JOBS:
                raise InputError(f"{MOST_JOBS} requests are under way. Wait for some to end.")
            kind, query = self._queries[name]
            request = _parsed(kind, fields)
            job = self._jobs[key] = Job(partial(query, self._map(request.map).indexed, request))
            return job

    def _meta(self, indexed: IndexedMap, request: requests.Request) -> Answer:
        return overview.meta(indexed, request) | {"parent": self._map(request.map).parent}

    def _save(self, indexed: IndexedMap, request: requests.SaveRequest) -> Answer:
        from salsa_dr.explorer.queries import exporting

        token, folder = secrets.token_hex(8), TemporaryFolder()
        path = Path(folder.name, f"selection.{request.format}")
        count = exporting.save(indexed, request, path)
        with self._lock:
            self._files[token] = path, folder
            self._files = dict(list(self._files.items())[-_KEPT_FILES:])
        return {"file": token, "name": path.name, "bytes": paths.size(path), "count": count}

    def _remap(self, indexed: IndexedMap, request: requests.ChoiceRequest) -> Answer:
        from salsa_dr.explorer.queries import exporting

        key, folder = secrets.token_hex(4), TemporaryFolder()
        scene = exporting.remapped(indexed, request, Path(folder.name))
        hover = [name for name in indexed.hover if scene.layers[0].has_column(name)]
        parent = {"map": request.map, "title": indexed.scene.title}
        with self._lock:
            self._maps[key] = _OpenMap(IndexedMap(scene, hover), parent, folder)
            if len(self._maps) > _KEPT_MAPS:
                del self._maps[list(self._maps)[1]]
        return {"map": key}


def _parsed(kind: type[requests.AnyRequest], fields: object) -> requests.AnyRequest:
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise InputError(f"The request is refused at {place}: {first['msg']}.") from None


# These two need Numba, which the first picture does not wait for.
def _card(indexed: IndexedMap, request: requests.CardRequest) -> Answer:
    from salsa_dr.explorer.queries.cards import card

    return card(indexed, request)


def _labels(indexed: IndexedMap, request: requests.LabelsRequest) -> Answer:
    from salsa_dr.explorer.queries.labels import labels

    return labels(indexed, request)

"""The viewer in a notebook. Its requests travel over the kernel's connection, with no server."""

import json
import weakref

import anywidget
import numpy as np
import pandas as pd
import traitlets

from salsa_dr.explorer.document import document, page_file
from salsa_dr.explorer.messages import encode
from salsa_dr.explorer.session import Session

MOST_DOWNLOAD_BYTES = 100_000_000  # that are sent through the notebook


class MapWidget(anywidget.AnyWidget):
    """The page in a frame, which `session` answers.

    `lassoed` is the page's request for the rows of its region, or None without one. It can be
    observed, as any widget's trait can.
    """

    _esm = page_file("widget.js")
    _page = traitlets.Unicode().tag(sync=True)
    height = traitlets.Int().tag(sync=True)
    lassoed = traitlets.Dict(default_value=None, allow_none=True)

    def __init__(self, session: Session, title: str, height: int) -> None:
        super().__init__(_page=document(title, "kernel", {}), height=height)
        self._session = session
        self.on_msg(self._receive)
        weakref.finalize(self, session.close)

    def selection(self) -> pd.DataFrame:
        """Return the lassoed rows that pass the page's filters; no rows if there is no lasso."""
        lassoed = self.lassoed or {"selection": {"rows": []}}
        return self._session.frame(**lassoed)

    def _receive(self, _widget: object, message: dict, _buffers: object) -> None:
        if "lassoed" in message:
            self.lassoed = json.loads(message["lassoed"])
            return
        request = json.loads(message["request"])
        is_download = request["ask"] == "file"
        answer = self._saved_file(request["file"]) if is_download else self._session.answer(request)
        self.send({"view": message["view"], "number": message["number"]}, [encode(answer)])

    def _saved_file(self, token: str) -> dict[str, object]:
        path = self._session.file(token)
        if path.stat().st_size > MOST_DOWNLOAD_BYTES:
            remedy = "Take its rows from the widget's selection, or use salsa-dr explore."
            return {"error": f"The file is too large to download from a notebook. {remedy}"}
        return {"content": np.fromfile(path, np.uint8)}

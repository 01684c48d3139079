"""What the page may ask, with the limits past which a request is refused."""

from typing import Annotated, Literal, Self, TypeAlias, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

MOST_BYTES = 4 << 20
MOST_POINTS = 200_000
MOST_LISTED = 400
MOST_NAMED_ROWS = 100_000  # in a list of ids or of row numbers
MOST_VERTICES = 20_000
MOST_PIXELS = 8192


def _rising(box: "Box") -> "Box":
    if box[0] > box[2] or box[1] > box[3]:
        raise ValueError("a box goes from its lowest corner to its highest")
    return box


Coordinate: TypeAlias = Annotated[float, Field(ge=-1e150, le=1e150)]
Box: TypeAlias = Annotated[
    tuple[Coordinate, Coordinate, Coordinate, Coordinate], AfterValidator(_rising)
]
Number: TypeAlias = Annotated[int, Field(ge=0, lt=2**32)]
Pixels: TypeAlias = Annotated[float, Field(ge=1, le=MOST_PIXELS)]
PointCount: TypeAlias = Annotated[int, Field(ge=0, le=MOST_POINTS)]
Vertex: TypeAlias = Annotated[tuple[Coordinate, ...], Field(min_length=1, max_length=2)]


class _Message(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)


class Filter(_Message):
    """A range of a column's numbers, or the numbers of its classes that are `hidden`.

    The number after the last class stands for all others, and -1 for a missing value.
    """

    column: str
    low: float | None = None
    high: float | None = None
    hidden: Annotated[tuple[int, ...], Field(max_length=64)] = ()


Filters: TypeAlias = Annotated[tuple[Filter, ...], Field(max_length=32)]


class Color(_Message):
    """A column. With `numbers`, a few whole numbers are not taken for classes."""

    column: str
    log: bool = False
    numbers: bool = False


class Sort(_Message):
    column: str
    descending: bool = False


class Choice(_Message):
    """The rows that meet all that is given. `found` is the token of a search."""

    polygons: tuple[tuple[Vertex, ...], ...] | None = None
    box: Box | None = None
    rows: Annotated[tuple[Number, ...], Field(max_length=MOST_NAMED_ROWS)] | None = None
    found: str | None = None
    filters: Filters = ()
    layers: Annotated[tuple[Number, ...], Field(max_length=64)] | None = None

    @model_validator(mode="after")
    def _require_few_vertices(self) -> Self:
        if sum(map(len, self.polygons or ())) > MOST_VERTICES:
            raise ValueError(f"a region may have at most {MOST_VERTICES:,} vertices")
        return self

    @property
    def is_local(self) -> bool:
        """Whether the rows were picked out, and are not all that the filters leave."""
        return any(one is not None for one in (self.polygons, self.box, self.rows, self.found))


class Request(_Message):
    """What every request has: its name, the key of its map, and the axes that are shown."""

    ask: str
    map: str | None = None
    axes: Annotated[tuple[Number, ...], Field(min_length=1, max_length=3)] | None = None


AnyRequest = TypeVar("AnyRequest", bound=Request)


class ColumnRequest(Request):
    column: str
    numbers: bool = False


class SampleRequest(Request):
    color: Color | None = Field(None, alias="colour")
    filters: Filters = ()
    points: PointCount = 50_000


class ViewRequest(SampleRequest):
    box: Box
    width: Pixels
    height: Pixels
    found: str | None = None


class LabelsRequest(Request):
    box: Box
    width: Pixels
    height: Pixels
    column: str | None = None


class RowsRequest(Request):
    rows: Annotated[tuple[Number, ...], Field(max_length=MOST_LISTED)]
    columns: Annotated[tuple[str, ...], Field(max_length=64)] = ()
    drawings: bool = False


class NeighborsRequest(Request):
    neighbors: Annotated[int, Field(ge=0, le=50)] = 8
    everywhere: bool = False


class CardRequest(NeighborsRequest):
    row: Number


class FindRequest(NeighborsRequest):
    text: str = ""
    ids: Annotated[tuple[str, ...], Field(max_length=MOST_NAMED_ROWS)] = ()
    kind: Literal["auto", "ids", "smiles", "smarts", "where"] = "auto"
    box: Box | None = None


class ChoiceRequest(Request):
    choice: Choice = Field(default_factory=Choice, alias="selection")


class ListRequest(ChoiceRequest):
    start: Annotated[int, Field(ge=0, le=MOST_NAMED_ROWS)] = 0
    limit: Annotated[int, Field(ge=0, le=MOST_LISTED)] = MOST_LISTED
    sort: Sort | None = None


class HistogramRequest(ChoiceRequest):
    column: str
    log: bool = False
    numbers: bool = False
    box: Box | None = None


class SaveRequest(ChoiceRequest):
    format: Literal["csv", "sdf"] = "csv"

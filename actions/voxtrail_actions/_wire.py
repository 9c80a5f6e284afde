"""What the runtime may ask of Slicer. No model sees these, and none of them runs code.

An operation is a POST to /operations/<name>. Each way, the body is JSON followed by raw bytes (voxels or pixels).
"""

from typing import ClassVar, Generic, Literal, TypeVar

from pydantic import Field

from voxtrail_actions.base import Value, Vector

#: Raised whenever an operation changes; both ends must agree.
WIRE_VERSION = 1
JSON_LENGTH_HEADER = "Voxtrail-Json-Length"

#: The fusion colour scale, as evenly spaced RGB stops. Slicer colours by it and the runtime draws its bar.
#: It stops short of white, which would pass for bone.
HOT_STOPS = ((0, 0, 0), (230, 0, 0), (255, 150, 0), (255, 255, 80))

Row = tuple[float, float, float, float]
Matrix = tuple[Row, Row, Row, Row]
AnswerT = TypeVar("AnswerT", bound=Value)


class Operation(Value, Generic[AnswerT]):
    name: ClassVar[str]
    answer: ClassVar[type[Value]]


class Done(Value):
    pass


class HostInfo(Value):
    wire: int
    host: str
    slicer: str
    vtk: str


class Hello(Operation[HostInfo]):
    name = "hello"
    answer = HostInfo


class Reset(Operation[Done]):
    """Remove every node that Voxtrail made."""

    name = "reset"
    answer = Done


class LoadVolume(Operation[Done]):
    """Map a `.npy` file, indexed k, j, i, as a volume node."""

    name = "load_volume"
    answer = Done

    id: str
    label: str
    file: str
    ijk_to_ras: Matrix


class Layer(Value):
    volume: str
    window: float
    level: float
    colours: Literal["grey", "inverted", "hot"]


class Picture(Value):
    width: int = Field(ge=1, le=4096)
    height: int = Field(ge=1, le=4096)
    mm_per_pixel: float = Field(gt=0)
    centre_ras: Vector
    #: Unit vectors towards the picture's right and top.
    right_ras: Vector
    up_ras: Vector
    background: Layer
    foreground: Layer | None = None
    opacity: float = 0.5
    #: Show the maximum over this thickness, centred on the picture's plane.
    slab_mm: float | None = None
    #: The segments to outline.
    outlines: tuple[str, ...] = ()


class PixelMapping(Value):
    """Picture pixel (x, y), from the top-left corner, lies at origin + x * right + y * down."""

    origin_ras: Vector
    right_ras: Vector
    down_ras: Vector


class Rendered(Value):
    """Followed by each picture's pixels, top row first, four bytes each: red, green, blue, unused."""

    mappings: tuple[PixelMapping, ...]


class Render(Operation[Rendered]):
    name = "render"
    answer = Rendered

    pictures: tuple[Picture, ...]


class NodeInfo(Value):
    id: str
    mrml_class: str
    points_ras: tuple[Vector, ...] = ()
    #: Slicer's own measurement: a line's millimetres, an angle's degrees, a segment's millilitres.
    measurement: float | None = None


class AddMarkup(Operation[NodeInfo]):
    name = "add_markup"
    answer = NodeInfo

    id: str
    label: str
    kind: Literal["point", "line", "angle"]
    points_ras: tuple[Vector, ...]
    #: For a point that stands for a sphere.
    radius_mm: float | None = None


class AddSegment(Operation[NodeInfo]):
    """Followed by one byte per voxel, indexed k, j, i."""

    name = "add_segment"
    answer = NodeInfo

    id: str
    label: str
    size_ijk: tuple[int, int, int]
    ijk_to_ras: Matrix


class RemoveNode(Operation[Done]):
    name = "remove_node"
    answer = Done

    id: str


class NodeList(Value):
    nodes: tuple[NodeInfo, ...]


class ListNodes(Operation[NodeList]):
    name = "list_nodes"
    answer = NodeList

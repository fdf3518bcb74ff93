"""Pickles and PyTorch files read as data. Nothing that they name is imported or called."""

import io
import pickle
import pickletools
import zipfile
from collections.abc import Callable
from typing import Any

import numpy as np

from etude.core.errors import UsageError
from etude.numerics.arrays import Array

MAX_BYTES = 2**30
"""Of one pickle, or of one file in an archive once it is unpacked."""
_STORAGES = {
    "FloatStorage": "<f4",
    "DoubleStorage": "<f8",
    "HalfStorage": "<f2",
    "LongStorage": "<i8",
}


class Inert:
    """Stands in for every class and function. It only notes what it was given."""

    name = ""
    arguments: tuple[Any, ...]
    state: Any = None
    entries: dict[Any, Any]
    """What was put into it, if it stands for a dictionary."""

    def __new__(cls, *arguments: Any, **_: Any) -> "Inert":
        inert = super().__new__(cls)
        inert.arguments, inert.entries = arguments, {}
        return inert

    def __call__(self, *arguments: Any) -> "Inert":
        return Inert(*arguments)

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.entries[key] = value

    def extend(self, items: Any) -> None:
        """Queues and lists of other classes hold nothing that is needed."""


class _Reader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        return type("Inert", (Inert,), {"name": name})

    def persistent_load(self, key: Any) -> Any:
        return key


def unpickle(data: bytes) -> Any:
    """Plain Python values, with an `Inert` in place of anything else."""
    return _next_pickle(io.BytesIO(data), len(data))


def _next_pickle(stream: io.BytesIO, size: int) -> Any:
    start = stream.tell()
    for opcode, argument, _ in pickletools.genops(stream):
        # The reader would make room for that many objects.
        if opcode.name.endswith("PUT") and isinstance(argument, int) and argument > size:
            raise ValueError("it refers to more objects than it holds")
    length = stream.tell() - stream.seek(start)
    try:
        return _Reader(io.BytesIO(stream.read(length))).load()
    except (pickle.UnpicklingError, EOFError) as error:
        raise ValueError(error) from error


def entries(value: Any) -> dict[Any, Any]:
    """A pickled dict or OrderedDict."""
    return value if isinstance(value, dict) else dict(*value.arguments) | value.entries


def numbers(value: Any) -> Array:
    """A pickled NumPy array or scalar, or a plain number."""
    if not isinstance(value, Inert):
        return np.array(value, float)
    if value.name == "scalar":
        (kind, data), shape, order = value.arguments, (), "C"
    elif value.name == "_frombuffer":
        data, kind, shape, order = value.arguments[:4]
    else:
        _, shape, kind, fortran, data = value.state
        order = "F" if fortran else "C"
    if isinstance(data, Inert):  # protocol 2 writes bytes as a call to encode text
        data = data.arguments[0].encode("latin-1")
    return np.frombuffer(data, number_type(kind)).reshape(shape, order=order)  # type: ignore[call-overload]


def number_type(value: Inert) -> np.dtype:
    kind = np.dtype(str(value.arguments[0])).newbyteorder(value.state[1])
    if kind.kind not in "biuf":
        raise ValueError(f"an array holds {kind}, not numbers")
    return kind


def member(archive: zipfile.ZipFile, name: str) -> bytes:
    if archive.getinfo(name).file_size > MAX_BYTES:
        raise UsageError(f"{name} in the archive unpacks to over 1 GB, too large for a policy.")
    return archive.read(name)


def tensors(data: bytes, wanted: Callable[[str], bool]) -> dict[str, Array]:
    """The wanted entries of a state dict that `torch.save` wrote, as float32."""
    saved, storage = _zipped(data) if data.startswith(b"PK") else _streamed(data)
    return {name: _tensor(x, storage) for name, x in saved.items() if wanted(name)}


def _zipped(data: bytes) -> tuple[dict[str, Inert], Callable[[str], bytes]]:
    archive = zipfile.ZipFile(io.BytesIO(data))
    folder = archive.namelist()[0].partition("/")[0]
    saved = entries(unpickle(member(archive, f"{folder}/data.pkl")))
    return saved, lambda key: member(archive, f"{folder}/data/{key}")


def _streamed(data: bytes) -> tuple[dict[str, Inert], Callable[[str], bytes]]:
    """Before PyTorch 1.6: five pickles, then each storage after its number of elements."""
    stream = io.BytesIO(data)
    *_, state, keys = (_next_pickle(stream, len(data)) for _ in range(5))
    saved, storages = entries(state), {}
    kinds = {x.arguments[0][2]: _storage_type(x) for x in saved.values()}
    for key in keys:
        count = int.from_bytes(stream.read(8), "little")
        storages[key] = stream.read(min(count * kinds[key].itemsize, len(data)))
    return saved, storages.__getitem__


def _storage_type(tensor: Inert) -> np.dtype:
    name = tensor.arguments[0][1].name
    if name not in _STORAGES:
        raise UsageError(f"Weights of type {name} cannot be imported. Save them as float32.")
    return np.dtype(_STORAGES[name])


def _tensor(tensor: Inert, storage: Callable[[str], bytes]) -> Array:
    (_, _, key, *_), offset, shape, strides = tensor.arguments[:4]
    flat = np.frombuffer(storage(key), _storage_type(tensor))
    if np.prod(shape, dtype=float) > flat.size:
        raise ValueError("a tensor is larger than its storage")
    size = flat.itemsize  # the constructor checks that the view lies within the storage
    view = np.ndarray(shape, flat.dtype, flat, offset * size, [x * size for x in strides])
    return view.astype(np.float32)

"""A second PyTorch device that computes on the CPU, so that the GPU's code runs on any machine.

Like CUDA it refuses to mix with the CPU's tensors, gives NumPy nothing, and runs out of memory. It counts the bytes
that cross. It says nothing of CUDA's own kernels, rounding or speed. Installing it is for good, so tests call
`on_simulated_gpu`, which uses a process of its own.
"""

import multiprocessing
import weakref
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _DummyBackendModule, _setup_privateuseone_for_python_backend

from storehouse import devices

NAME = "simulated"
aten = torch.ops.aten
_COPIES = (aten._to_copy.default, aten.copy_.default)
_INDEXING = (aten.index.Tensor, aten.index_put.default, aten.index_put_.default, aten._index_put_impl_.default)


@dataclass
class Meter:
    capacity: int = 2**34
    taken_by_others: int = 0
    held: int = 0
    peak: int = 0
    crossed: int = 0
    refusals: int = 0

    def reset(self, capacity=2**34, taken_by_others=0):
        vars(self).update(vars(Meter(capacity, taken_by_others, self.held, self.held)))

    def hold(self, storage):
        if storage._cdata in _storages:
            return
        if self.held + self.taken_by_others + storage.nbytes() > self.capacity:
            self.refusals += 1
            raise torch.OutOfMemoryError("CUDA out of memory (simulated)")
        _storages[storage._cdata] = storage.nbytes()
        weakref.finalize(storage, self._release, storage._cdata)
        self.held += storage.nbytes()
        self.peak = max(self.peak, self.held)

    def _release(self, key):
        self.held -= _storages.pop(key)


meter, _storages, _libraries = Meter(), {}, []


class Distant(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        meter.hold(values.untyped_storage())
        with torch.inference_mode(False):
            self = torch.Tensor._make_wrapper_subclass(
                cls, values.shape, values.stride(), values.storage_offset(), dtype=values.dtype, device=f"{NAME}:0"
            )
        self.inner = values
        return self

    def tolist(self):
        return self.cpu().tolist()

    def __repr__(self):
        return f"Distant({self.inner})"

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return _compute(operator, *args, **(kwargs or {}))


def _compute(operator, *args, **kwargs):
    tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
    near = [each for each in tensors if not isinstance(each, Distant) and each.ndim]
    leaves = kwargs.get("device") is not None and torch.device(kwargs["device"]).type == "cpu"
    if operator in _COPIES:
        stays = not near and not leaves and all(isinstance(each, Distant) for each in tensors)
        meter.crossed += 0 if stays else tensors[-1].nbytes
    elif operator in _INDEXING and isinstance(args[0], Distant) and not any(each is args[-1] for each in near):
        meter.crossed += sum(each.nbytes for each in near)  # CUDA fetches indices by itself
    elif near and operator._schema.name.split("_")[-1] != "like":
        raise RuntimeError(f"Expected all tensors to be on the same device, in {operator}")
    elif operator is aten._local_scalar_dense.default:
        meter.crossed += 8

    def unwrap(value):
        if isinstance(value, torch.device):
            return torch.device("cpu")
        return value.inner if isinstance(value, Distant) else value

    with torch.inference_mode(False), torch.no_grad():
        result = operator(*tree_map(unwrap, args), **tree_map(unwrap, kwargs))
    assert all(each.shape == each.inner.shape for each in tensors if isinstance(each, Distant)), operator
    if leaves:
        return result
    if operator is aten.copy_.default:
        return args[0]
    result = tree_map(lambda value: Distant(value) if isinstance(value, torch.Tensor) else value, result)
    return return_and_correct_aliasing(operator, args, kwargs, result)


class _Module(_DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.float16]

    def get_device_properties(self, device):
        return SimpleNamespace(total_memory=meter.capacity)


def _install():
    _setup_privateuseone_for_python_backend(NAME, _Module())
    _libraries.extend(torch.library.Library(space, "IMPL") for space in ("_", "aten"))
    _libraries[0].fallback(_compute, "PrivateUse1")
    # These would otherwise resize an empty tensor, which its wrapper cannot follow.
    for factory in (aten.arange.default, aten.arange.start, aten.arange.start_step, aten.eye.default, aten.eye.m):
        _libraries[1].impl(factory, partial(_compute, factory), "PrivateUse1")
    # torch.tensor() of a list goes round __torch_dispatch__.
    _libraries[1].impl(
        aten._local_scalar_dense.default, partial(_compute, aten._local_scalar_dense.default), "PrivateUse1"
    )
    _libraries[1].impl(
        "_copy_from", lambda source, target, *_: _compute(aten.copy_.default, target, source), "PrivateUse1"
    )
    torch.autograd.set_multithreading_enabled(False)
    devices.GPU = NAME


@cache
def _process():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _install)


def on_simulated_gpu(function, *arguments):
    return _process().submit(function, *arguments).result()

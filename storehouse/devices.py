"""How much a device can hold."""


def gpu_memory(device: str) -> int:
    """In bytes. All of it and not what is free, so that a machine always forms the same batches."""
    import torch

    return int(torch.cuda.get_device_properties(torch.device(device)).total_memory)


def is_out_of_memory(error: BaseException) -> bool:
    """Lack of memory says nothing about the input. PyTorch reports it as a RuntimeError."""
    return isinstance(error, MemoryError) or any(sign in str(error) for sign in ("out of memory", "allocate memory"))

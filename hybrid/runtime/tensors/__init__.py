"""Calls on PyTorch's tensors. `tracked` alone may be imported before PyTorch is. Start at `calls`."""

"""Memory that ends, or starts, at a page that cannot be touched."""

import ctypes
import mmap

import numpy as np

from hybrid.copies import arrays_in, fresh_copy

_PAGE = mmap.PAGESIZE
_FILLER = 0xA5
_mprotect = ctypes.CDLL(None, use_errno=True).mprotect
_mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


class Guarded:
    """Copies arguments against guard pages, and notices writes to the gaps that such pages cannot cover."""

    def __init__(self, at_end):
        self._at_end, self._pages, self._arrays = at_end, [], []

    def _allocate(self, count):
        size = count + -count % _PAGE
        memory = np.frombuffer(mmap.mmap(-1, size + 2 * _PAGE), np.uint8)
        for start in (0, _PAGE + size):
            if _mprotect(memory.ctypes.data + start, _PAGE, 0):
                raise OSError(ctypes.get_errno(), "mprotect failed")
        self._pages.append(usable := memory[_PAGE : _PAGE + size])
        usable[:] = _FILLER
        return usable[size - count :] if self._at_end else usable[:count]

    def copy(self, arguments):
        copies = fresh_copy(arguments, self._allocate)
        self._arrays += [array for _, array in arrays_in(copies, "")]
        return copies

    def gaps_are_intact(self):
        """Destroys the copies."""
        for array in self._arrays:
            array[...] = np.full(array.itemsize, _FILLER, np.uint8).view(array.dtype)[0]
        return all((page == _FILLER).all() for page in self._pages)

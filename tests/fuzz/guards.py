"""Memory that ends, or starts, at a page that cannot be touched, or cannot be written."""

import ctypes
import mmap

import numpy as np

from hybrid.base.copies import arrays_in, fresh_copy

_PAGE = mmap.PAGESIZE
_FILLER = 0xA5
_mprotect = ctypes.CDLL(None, use_errno=True).mprotect
_mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


def _protect(pages, access):
    if _mprotect(pages.ctypes.data, pages.size, access):
        raise OSError(ctypes.get_errno(), "mprotect failed")


def read_only_around(stored, at_end, grain=1):
    """Makes a copier of arguments. In each block, what lies after its last stored byte, or before its first, is on
    read-only pages, so that even a store of the value that is there already is a crash."""
    masks, frozen = iter(stored), []

    def allocate(count):
        hits = np.flatnonzero(next(masks))
        edge = (hits[-1] + 1 if at_end else hits[0]) if hits.size else 0 if at_end else count
        edge += -edge % grain if at_end else -(edge % grain)
        before, after = edge + -edge % _PAGE, count - edge + (edge - count) % _PAGE
        memory = np.frombuffer(mmap.mmap(-1, before + after), np.uint8)
        frozen.append(memory[before:] if at_end else memory[:before])
        return memory[before - edge :][:count]

    def copy(arguments):
        copies = fresh_copy(arguments, allocate)
        for pages in frozen:
            if pages.size:
                _protect(pages, mmap.PROT_READ)
        return copies

    return copy


class Guarded:
    """Copies arguments against guard pages, and notices writes to the gaps that such pages cannot cover."""

    def __init__(self, at_end):
        self._at_end, self._pages, self._arrays = at_end, [], []

    def _allocate(self, count):
        size = count + -count % _PAGE
        memory = np.frombuffer(mmap.mmap(-1, size + 2 * _PAGE), np.uint8)
        for start in (0, _PAGE + size):
            _protect(memory[start : start + _PAGE], 0)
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
            array[..., None].view(np.uint8)[...] = _FILLER
        return all((page == _FILLER).all() for page in self._pages)

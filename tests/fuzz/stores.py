"""Which bytes of its arguments a function stores to, whether or not that changes them."""

import numpy as np

from hybrid.api.kernel import versions_of
from hybrid.base.copies import fresh_copy
from hybrid.emulator.optimized import OptimizedProgram
from hybrid.ir.passes.expose_checks import expose_checks


class _Recorder(OptimizedProgram):
    def __init__(self, function):
        self.arrays, self.indices = {}, set()
        super().__init__(expose_checks(function))

    def builder(self, function):
        builder = super().builder(function)
        store = builder.store

        def recorded(stmt):
            array, index = builder.value(stmt.target.array), builder.expressions.verified_index(stmt.target)
            return [*store(stmt), builder.line("note(a, i)", note=self._note, a=array, i=index)]

        builder.store = recorded
        return builder

    def _note(self, array, index):
        self.arrays[id(array)] = array  # kept, so that neither its id nor its memory is used again
        self.indices.add((id(array), index))

    def stretches(self):
        for key, index in self.indices:
            array = self.arrays[key]
            yield array.ctypes.data + sum(int(i) * s for i, s in zip(index, array.strides, strict=True)), array.itemsize


def stored_bytes(kernel, args, function):
    """A mask for each block that `fresh_copy` allocates, in order."""
    blocks = []
    copies = fresh_copy(args, lambda count: blocks.append(np.zeros(count, np.uint8)) or blocks[-1])
    recorder = _Recorder(function)
    recorder.run(*versions_of(kernel).call_for(copies, {}).inputs)
    starts, masks = [block.ctypes.data for block in blocks], [np.zeros(block.size, bool) for block in blocks]
    for address, size in recorder.stretches():
        for start, mask in zip(starts, masks, strict=True):
            if start <= address < start + mask.size:
                mask[address - start : address - start + size] = True
    return masks

"""A function of the IR as an LLVM module. Start at `emit`."""

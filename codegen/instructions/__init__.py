"""LLVM instructions as text, at any vector width. Knows types and intrinsics, but no statement."""

"""IR to machine code. The only package that imports llvmlite, and only once something is compiled."""

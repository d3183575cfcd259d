"""Object files and headers for programs without Python."""

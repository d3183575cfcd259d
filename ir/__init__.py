"""The typed imperative IR, its analyses and its transformations. Knows neither Python source nor LLVM."""

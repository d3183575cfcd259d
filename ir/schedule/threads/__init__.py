"""The ways to share a nest among threads. `choose` picks one."""

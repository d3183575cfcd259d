"""Object code into this process, by way of the disk cache. Start at `native`."""

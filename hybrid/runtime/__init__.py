"""From a call to the code that serves it. Start at `versions`."""

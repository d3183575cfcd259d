"""Questions about the IR. Nothing here changes a program."""

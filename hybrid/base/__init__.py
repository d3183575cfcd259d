"""What the front end, the emulator, the printer and the runtime share."""

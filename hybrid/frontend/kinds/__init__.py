"""Lists, dicts, sets, records and random generators: each a `Kind`, made of numbers and arrays."""

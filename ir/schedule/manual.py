class Step:
    pass


def resolve_steps(f, s):
    return []


def apply_steps(n, s):
    return n

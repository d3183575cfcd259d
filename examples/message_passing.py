"""Spread three labels over a graph: each node takes the mean of its neighbours' beliefs, again and again.

python examples/message_passing.py [graph.png]      from left to right: after 2, 8 and 200 rounds
"""

import sys

import numpy as np
from pictures import save_png, side_by_side

from hybrid import ops

ARMS, NODES_PER_ARM, NEIGHBOURS, PIXELS = 3, 300, 12, 360
PALETTE = np.array([[0.9, 0.45, 0.1], [0.15, 0.45, 0.8], [0.1, 0.6, 0.35]])


def spiral():
    """Each node's position in the unit square and its arm, and the edges between near nodes, both ways."""
    arm, step = np.divmod(np.arange(ARMS * NODES_PER_ARM), NODES_PER_ARM)
    radius = 0.08 + 0.37 * np.sqrt(step / NODES_PER_ARM)
    angle = 2 * np.pi * arm / ARMS + 13 * radius
    position = 0.5 + radius[:, None] * np.stack([np.cos(angle), np.sin(angle)], axis=1)
    position += np.random.default_rng(0).uniform(-0.02, 0.02, position.shape)
    nearest = np.linalg.norm(position[:, None] - position, axis=2).argsort(axis=1)[:, 1 : NEIGHBOURS + 1].ravel()
    node = np.arange(len(position)).repeat(NEIGHBOURS)
    return position, arm, np.concatenate([node, nearest]), np.concatenate([nearest, node])


def drawn(position, belief, source, target):
    image = np.ones((PIXELS, PIXELS, 3))
    along = np.linspace(position[source], position[target], 20) * PIXELS
    ops.scatter_nd(image, along.astype(int), np.broadcast_to(0.85, (*along.shape[:2], 3)), reduce="assign")
    colour = np.where(belief.any(axis=1, keepdims=True), PALETTE[belief.argmax(axis=1)], 0.6)
    dots = (position * PIXELS).astype(int) + np.argwhere(np.ones((3, 3)))[:, None] - 1
    return ops.scatter_nd(image, dots, np.broadcast_to(colour, (9, *colour.shape)), reduce="assign")


def main(path="graph.png"):
    position, arm, source, target = spiral()
    labelled = np.arange(ARMS) * NODES_PER_ARM + NODES_PER_ARM // 2
    belief, frames = np.zeros((len(position), ARMS)), []
    for rounds in range(1, 201):
        belief[labelled] = np.eye(ARMS)
        messages = ops.take(belief, source)
        ops.scatter(belief, target, messages, reduce="mean")
        if rounds in (2, 8, 200):
            frames.append(drawn(position, belief, source, target))
    save_png(path, side_by_side(*frames))
    accuracy = np.mean(belief.any(axis=1) & (belief.argmax(axis=1) == arm))
    print(f"From {ARMS} labelled nodes, {accuracy:.0%} of {len(arm)} found their arm. Wrote {path}")
    return accuracy


if __name__ == "__main__":
    main(*sys.argv[1:])

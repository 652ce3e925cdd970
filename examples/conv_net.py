"""Trains a small convolutional network to tell which way stripes run: conv_net.py [DEVICE]"""

import sys
from typing import Any

import milane
import numpy as np

BATCH, SIDE, CLASSES, CHANNELS = 32, 12, 4, 8
random = np.random.default_rng(0)


def batch() -> dict[str, Any]:
    labels = random.integers(CLASSES, size=BATCH)
    angle = (labels * np.pi / CLASSES).reshape(-1, 1, 1, 1)
    y, x = np.mgrid[:SIDE, :SIDE]
    phase = random.uniform(0, 2 * np.pi, angle.shape)
    stripes = np.sin(1.5 * (x * np.cos(angle) + y * np.sin(angle)) + phase)
    return {
        "images": stripes + random.normal(0, 0.5, stripes.shape),
        "wanted": np.eye(CLASSES)[labels],
    }


def network() -> milane.Program:
    b = milane.Builder()
    images = b.input("images", "fp32", (BATCH, 1, SIDE, SIDE))
    wanted = b.input("wanted", "fp32", (BATCH, CLASSES))
    maps = b.relu(b.conv(images, random.normal(0, 0.3, (CHANNELS, 1, 3, 3))))
    features = b.reduce_mean(b.max_pool(maps, [2, 2], "valid", strides=[2, 2]), axes=[2, 3])
    scores = b.linear(features, random.normal(0, 0.3, (CLASSES, CHANNELS)), np.zeros(CLASSES))
    losses = b.reduce_log_sum_exp(scores, axes=[1]) - b.reduce_sum(scores * wanted, axes=[1])
    return b.build(loss=b.reduce_mean(losses), scores=scores)


program = network()
weights = milane.trainable_weights(program)
model = milane.Model(milane.grad(program, wrt=weights, loss="loss"), *sys.argv[1:2])
optimizer = milane.AdamW(lr=0.03)
for step in range(1, 101):
    outputs = model.predict(batch() | weights)
    optimizer.step(weights, outputs)
    if step % 25 == 0:
        print(f"step {step}: loss {outputs['loss'].item():.3f}")

unseen = batch()
guesses = model.predict(unseen | weights)["scores"].argmax(1)
print(f"accuracy on new images: {np.mean(guesses == unseen['wanted'].argmax(1)):.0%}")

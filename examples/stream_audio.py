"""Listens for a whistle in a stream of audio, 32 ms at a time: stream_audio.py [DEVICE]

A band-pass filter needs the samples before each chunk, and the model keeps them as its state.
"""

import sys

import milane
import numpy as np

RATE, CHUNK, TAPS, PITCH = 16000, 512, 65, 2000


def whistle_detector() -> milane.Program:
    window = np.hanning(TAPS)
    taps = window * np.cos(2 * np.pi * PITCH / RATE * np.arange(TAPS)) * 2 / window.sum()
    b = milane.Builder()
    chunk = b.input("chunk", "fp16", (1, 1, CHUNK))
    history = b.state("history", "fp16", (1, 1, TAPS - 1))
    samples = b.concat([b.read_state(history), chunk], axis=2)
    b.write_state(history, samples[..., CHUNK:])
    band = b.conv(samples, taps.reshape(1, 1, TAPS))
    return b.build(power=b.reduce_mean(band * band, axes=[2]))


# Two seconds of noise, with a whistle from 0.8 s to 1.28 s.
time = np.arange(64 * CHUNK) / RATE
audio = np.random.default_rng(0).normal(0, 0.2, time.size)
audio += np.where((time >= 0.8) & (time < 1.28), 0.5 * np.sin(2 * np.pi * PITCH * time), 0)

model = milane.Model(whistle_detector(), *sys.argv[1:2])
binding = model.bind()  # A buffer for each port, and a new state.
chunk, power = binding["chunk"].numpy(), binding["power"].numpy()
was_heard = False
for start in range(0, audio.size, CHUNK):
    chunk[:] = audio[start : start + CHUNK]
    binding.run()
    if (is_heard := power.item() > 0.05) != was_heard:
        print(f"{start / RATE:.2f} s: the whistle {'starts' if is_heard else 'ends'}")
    was_heard = is_heard

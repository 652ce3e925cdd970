"""Builds a matrix product and runs it: matmul.py [DEVICE]"""

import sys

import milane
import numpy as np

numbers = np.arange(1, 7, dtype=np.float16)

b = milane.Builder()
x = b.input("x", "fp16", (2, 3))
program = b.build(y=x @ numbers.reshape(3, 2))

model = milane.Model(program, device=sys.argv[1] if len(sys.argv) > 1 else "auto")
y = model.predict({"x": numbers.reshape(2, 3)})["y"]
print(f"on {model.device}:", *(f"{value:g}" for value in y.flat))

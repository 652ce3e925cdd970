"""Runs an image classifier: classify.py [MODEL IMAGE [DEVICE]]

MODEL is a Core ML model with one image input. By default it reads the digits in digits.png.
"""

import sys
from pathlib import Path

import milane
from PIL import Image

HERE = Path(__file__).parent
MODES = {"grayscale": "L", "grayscale_fp16": "F"}

path, picture, *device = sys.argv[1:] or [str(HERE / "digits.mil"), str(HERE / "digits.png")]
model = milane.Model(path, *device)
(port,) = model.inputs.values()
height, width = (port.default_shape or port.shape)[-2:]
image = Image.open(picture).convert(MODES.get(port.image or "", "RGB")).resize((width, height))

for name, value in model.predict({port.name: image}).items():
    if isinstance(value, dict):
        best = sorted(value, key=value.__getitem__, reverse=True)[:3]
        print(f"{name}:", ", ".join(f"{label} ({value[label]:.3g})" for label in best))
    else:
        print(f"{name}:", value.ravel() if hasattr(value, "ravel") else value)

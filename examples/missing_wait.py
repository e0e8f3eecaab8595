"""Find a missing wait in hand-written assembly."""

from pathlib import Path

import numpy as np

import gcnsim

kernel = gcnsim.load(Path(__file__).with_name("missing_wait.s"), options=["-g"])["missing_wait"]
x = np.ones(64, np.float32)
run = kernel.launch(x, grid=1, block=64, check=True)

print(f"The result is right here: {(x == 2).all()}. On a GPU it need not be:")
print(*run.findings, sep="\n")

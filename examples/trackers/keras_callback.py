"""Keras 3, with memgauge's version of Tensorpack's GPUMemoryTracker."""

import keras
import numpy as np

from memgauge.integrations.keras import GPUMemoryTracker

model = keras.Sequential([keras.layers.Dense(4096), keras.layers.Dense(1)])
model.compile("sgd", "mse")
history = model.fit(
    np.ones((8192, 256)), np.ones(8192), 4096, epochs=2, verbose=0, callbacks=[GPUMemoryTracker()]
)
print([round(peak) for peak in history.history["PeakMemory(MB)/gpu:0"]])

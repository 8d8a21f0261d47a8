"""Real training. TensorFlow's and JAX's GPU counters are stand-ins; PyTorch's are its own."""

import pytest

from harness import PROGRAMS, last_json

IMPORTS = {"PYTHONPATH": str(PROGRAMS), "CUDA_VISIBLE_DEVICES": ""}

TENSORPACK = """
    import json, sys, numpy as np, tensorflow as tf, tensorpack as tp
    from stand_in_counters import Allocator, give_tensorflow_a_gpu
    from memgauge.integrations.tensorpack import GPUMemoryTracker, PeakMemoryTracker

    gpu = Allocator()
    if sys.argv[1] == "stand-in":
        give_tensorflow_a_gpu(tf, gpu)
        gpu.spike(900_000_000)
        gpu.change(1_000_000)

    class Line(tp.ModelDesc):
        def inputs(self):
            return [tf.TensorSpec([None], tf.float32, "x")]
        def build_graph(self, x):
            slope = tf.compat.v1.get_variable("slope", [], initializer=tf.zeros_initializer())
            trainer.slope = slope
            return tf.reduce_mean((slope * x - 3 * x) ** 2, name="loss")
        def optimizer(self):
            return tf.compat.v1.train.GradientDescentOptimizer(0.2)

    class Spikes(tp.Callback):
        def _trigger_step(self):
            if self.local_step == 3:
                gpu.spike({1: 500_000_000, 2: 123_456_789, 3: 7_000_000}[self.epoch_num])
                if self.epoch_num == 3:
                    self.slope = self.trainer.sess.run(self.trainer.slope).item()
                    raise tp.train.StopTraining

    spikes, trainer = Spikes(), tp.SimpleTrainer()
    tp.launch_train_with_config(tp.TrainConfig(
        model=Line(), dataflow=tp.dataflow.DataFromList([[np.ones(4, "float32")]] * 10),
        callbacks=[PeakMemoryTracker([0, "/gpu:5"]), spikes], extra_callbacks=[],
        monitors=[tp.ScalarPrinter()], max_epoch=3), trainer)
    peaks = [value for _, value in trainer.monitors.get_history("PeakMemory(MB)/gpu:0")]
    print(json.dumps([spikes.slope, peaks]))
"""


@pytest.mark.parametrize(
    ("counters", "peaks"), [("stand-in", [501.0, 124.456789, 8.0]), ("real", [])]
)
def test_tensorpack_gives_each_epochs_own_peak(box, counters, peaks):
    done = box.execute("python", box.write(TENSORPACK), counters, env=IMPORTS)
    assert last_json(done) == [pytest.approx(3, abs=0.01), peaks]
    assert "no GPU counters for /gpu:5" in done.stdout


KERAS = """
    import json, sys, time, keras, numpy as np
    import stand_in_counters
    from memgauge.integrations.keras import GPUMemoryTracker

    framework, gpu, expected = keras.backend.backend(), stand_in_counters.Allocator(), []
    if framework == "tensorflow":
        stand_in_counters.give_tensorflow_a_gpu(sys.modules["tensorflow"], gpu)
    elif framework == "jax":
        stand_in_counters.give_jax_counters(sys.modules["jax"], gpu)

    class Spikes(keras.callbacks.Callback):
        def on_epoch_begin(self, epoch, logs):
            self.size = [500_000_000, 123_456_789][epoch]
            if framework == "torch":
                sys.modules["torch"].cuda.reset_peak_memory_stats()
        def on_train_batch_begin(self, batch, logs):
            if batch == 2 and framework == "torch":
                keras.ops.empty([self.size], "uint8")
            elif batch == 2:
                gpu.change(self.size)
                time.sleep(1 if framework == "jax" else 0)  # It can only be sampled.
                gpu.change(-self.size)
        def on_epoch_end(self, epoch, logs):
            if framework == "torch":
                self.size = sys.modules["torch"].cuda.max_memory_allocated()
            expected.append(self.size)

    model = keras.Sequential([keras.Input([4]), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    history = model.fit(np.ones((20, 4)), np.ones(20), 4, epochs=2, verbose=0,
                        callbacks=[GPUMemoryTracker(), Spikes()]).history
    print(json.dumps([history["PeakMemory(MB)/gpu:0"], expected]))
"""


@pytest.mark.parametrize("framework", ["tensorflow", "jax", "torch"])
def test_keras_gives_each_epochs_own_peak(box, framework):
    env = {**IMPORTS, "KERAS_BACKEND": framework, "KERAS_HOME": str(box.folder)}
    if framework == "torch":
        env["CUDA_VISIBLE_DEVICES"] = "0"
    logged, expected = last_json(
        box.python(KERAS, gpu=[] if framework == "torch" else None, env=env)
    )
    assert expected[0] >= 500_000_000 > expected[1] >= 123_456_789
    assert logged == [size / 1e6 for size in expected]


def test_reading_starts_neither_tensorflow_nor_jax(box):
    box.python(
        """
        import jax, tensorflow as tf, memgauge
        from jax._src import xla_bridge
        with memgauge.record("out"), memgauge.stage("idle"):
            assert memgauge.read("tensorflow:0").total is None
            assert memgauge.read("jax").allocated == 0
        assert not xla_bridge.backends_are_initialized()
        tf.config.threading.set_intra_op_parallelism_threads(1)  # Raises once it has started.

        with memgauge.stage("on the CPU") as stage:
            tf.ones(3), jax.numpy.ones(3)
        assert list(stage) == ["host"]
        """,
        env=IMPORTS,
    )

"""The GIL, futures, Ctrl-C and the interpreter's exit. A fault here shows as a deadlock."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import milane
import numpy as np
import pytest
from numpy.testing import assert_array_equal

# `spinner` counts up to its input, in steps of 1: for ever, if that is infinite.
PRELUDE = """
import signal, sys, threading
import numpy as np
import milane

milane.set_limit("loop-iterations", 2**62)
b = milane.Builder()
x = b.input("x", "fp32", (1,))
(count,) = b.while_loop(lambda i: i < x, lambda i: i + 1, [np.zeros(1)])
spinner = milane.Model(b.build(y=count))
"""


def test_requests_end_in_order_on_copies_of_their_inputs(accumulator):
    model = milane.Model(accumulator)
    state, x = model.make_state(), np.zeros((2, 3), np.float16)
    futures = []
    for step in range(300):  # More than the queue holds.
        x[:] = step % 3
        futures.append(model.submit({"x": x}, state))
    totals = [future.result()["y"][0, 0] for future in futures]
    assert_array_equal(totals, np.cumsum(np.arange(300) % 3))


def test_a_failure_reaches_the_future(doubler):
    future = milane.Model(doubler).submit({"x": np.zeros(5)})
    with pytest.raises(milane.InvalidError, match="'x' must have the shape"):
        future.result()


def test_asyncio(doubler, x):
    async def main():
        return await asyncio.wrap_future(milane.Model(doubler).submit({"x": x}))

    assert_array_equal(asyncio.run(main())["y"], 2 * x)


def test_threads_share_a_model(doubler, x):
    model = milane.Model(doubler)
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda i: model.predict({"x": x + i})["y"], range(200))
    assert_array_equal(list(results), [2 * (x + i) for i in range(200)])


def test_other_threads_run_meanwhile_and_ctrl_c_stops_a_run(python):
    script = """
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
try:
    spinner.predict({"x": np.inf})
except KeyboardInterrupt:
    print(spinner.predict({"x": 3})["y"])
"""
    assert python("-c", PRELUDE + script) == "[3.]\n"


def test_a_signal_handler_may_drop_a_binding_of_the_running_model(python):
    script = """
bindings = [spinner.bind()]
signal.signal(signal.SIGALRM, lambda *_: (bindings.clear(), print("dropped"), sys.exit()))
signal.setitimer(signal.ITIMER_REAL, 0.2)
spinner.predict({"x": np.inf})
"""
    assert python("-c", PRELUDE + script) == "dropped\n"


def test_a_model_may_be_dropped_and_python_exit_with_requests_pending(python):
    script = """
for count in range(5000, 5005):
    spinner.submit({"x": count}).add_done_callback(lambda f: print(int(f.result()["y"][0])))
spinner.bind({"x": np.full(1, 5000.0)}).submit().add_done_callback(lambda _: print("bound"))
del spinner
"""
    assert python("-c", PRELUDE + script).split() == "5000 5001 5002 5003 5004 bound".split()


def test_python_exits_while_a_daemon_thread_predicts(python):
    script = """
b = milane.Builder()
model = milane.Model(b.build(y=b.relu(b.input("x", "fp32", (1,)))))
started = threading.Event()
def work():
    while model.predict({"x": 1}):
        started.set()
threading.Thread(target=work, daemon=True).start()
print(started.wait())
"""
    assert python("-c", PRELUDE + script) == "True\n"

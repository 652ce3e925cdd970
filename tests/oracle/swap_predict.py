"""A pytest plugin that runs coremltools' own op tests with milane behind `MLModel.predict`.

Those tests compare predictions only on a Mac, so it turns that on. It keeps `--cases` seeded cases
of each test function (or op, with `--by-class`), and writes what those that predicted came to.
"""

import json
import random
from collections import defaultdict

import coremltools as ct
import milane
import numpy as np
import pytest
from coremltools.converters.mil import testing_utils

predictions = []
outcomes = {}


def ours(model):
    if not hasattr(model, "milane"):
        model.milane = milane.Model(model)
    return model.milane


def predict(model, data, state=None):
    predictions.append(None)
    return ours(model).predict(data, state)


def pytest_addoption(parser):
    parser.addoption("--cases", type=int, default=1)
    parser.addoption("--by-class", action="store_true")
    parser.addoption("--outcomes")


def pytest_configure():
    ct.models.MLModel.predict = predict
    ct.models.MLModel.make_state = lambda model: ours(model).make_state()
    testing_utils._IS_MACOS = True
    testing_utils.coremltoolsutils._macos_version = lambda: (15, 2)


@pytest.hookimpl(wrapper=True)
def pytest_generate_tests(metafunc):
    # Sampled before pytest makes a node of each, as there are tens of thousands.
    for mark in metafunc.definition.own_markers:
        if mark.name == "parametrize":
            given = dict(zip(("argnames", "argvalues"), mark.args, strict=False)) | mark.kwargs
            rows, count = list(given["argvalues"]), 2 * metafunc.config.option.cases
            rows = random.Random(metafunc.definition.name).sample(rows, min(len(rows), count))
            vars(mark).update(args=(given["argnames"], rows), kwargs={})
    yield


def pytest_collection_modifyitems(config, items):
    groups = defaultdict(list)
    for item in items:
        if "backend" in item.fixturenames:
            groups[item.cls.__name__ if config.option.by_class else item.function].append(item)
    chooser, count = random.Random(0), config.option.cases
    items[:] = [
        i for group in groups.values() for i in chooser.sample(group, min(len(group), count))
    ]


def pytest_runtest_setup():
    np.random.seed(0)
    predictions.clear()


def pytest_runtest_logreport(report):
    if report.when == "call" and predictions and not hasattr(report, "wasxfail"):
        outcomes[report.nodeid.partition("tests/")[2] or report.nodeid] = report.outcome


def pytest_sessionfinish(session):
    with open(session.config.option.outcomes, "w") as file:
        json.dump(outcomes, file)

import pytest

from tests.bench import run_bench


@pytest.fixture(scope="module")
def shared_bench(tmp_path_factory):
    with run_bench(tmp_path_factory.mktemp("bench"), lamps=2) as bench:
        yield bench


@pytest.fixture
def bench(shared_bench):
    shared_bench.control.heal()
    shared_bench.control.place(None)
    shared_bench.control.set_lamp(63, "warm-white")
    return shared_bench

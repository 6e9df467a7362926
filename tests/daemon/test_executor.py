import asyncio

import psutil
import pytest

from labd.daemon import executor as executor_module
from labd.daemon.executor import Executor, WorkerLostError
from labd.store.files import Files
from tests.lab import until

BUSY_LOOP = "import os, time\nwhile not os.path.exists({!r}): time.sleep(0.001)"


@pytest.fixture
async def executor(tmp_path, request):
    executor = Executor(Files(tmp_path, "bench", False), silence_s=getattr(request, "param", 200))
    yield executor
    await executor.close()


async def get_worker_pid(executor):
    return await executor.run("os:getpid", deadline_s=100)


async def test_the_timeout_of_one_task_lets_the_others_finish_and_then_ends_it(executor, tmp_path):
    pid = await get_worker_pid(executor)
    other = asyncio.create_task(
        executor.run("builtins:exec", BUSY_LOOP.format(str(tmp_path / "done")), {}, deadline_s=100)
    )
    with pytest.raises(WorkerLostError, match="no answer"):
        await executor.run("time:sleep", 1000, deadline_s=0.5)
    assert await get_worker_pid(executor) != pid
    (tmp_path / "done").touch()
    assert await other is None
    await asyncio.to_thread(until, lambda: not psutil.pid_exists(pid))


async def test_a_cancelled_task_is_stopped(executor, monkeypatch):
    monkeypatch.setattr(executor_module, "ABANDON_GRACE_S", 0.1)
    pid = await get_worker_pid(executor)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(executor.run("time:sleep", 1000, deadline_s=1000), 1)
    await asyncio.to_thread(until, lambda: not psutil.pid_exists(pid), 60)


@pytest.mark.parametrize("executor", [5], indirect=True)
async def test_a_hung_worker_is_replaced_long_before_its_timeout(executor):
    pid = await get_worker_pid(executor)
    psutil.Process(pid).suspend()
    with pytest.raises(WorkerLostError, match="did nothing for 5 s"):
        await get_worker_pid(executor)
    assert await get_worker_pid(executor) != pid

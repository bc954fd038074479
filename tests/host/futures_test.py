"""Waiting for futures, and awaiting them."""

import asyncio
import gc
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import troupe
from host_support import MIB, output_of, until


@pytest.fixture
def tenant(device):
    return device.make_budget("tenant", "4MiB")


@pytest.fixture
def full(stream, tenant):
    """A buffer that takes all of the tenant's budget."""
    return stream.allocate("4MiB", budget=tenant)


async def waiters_reach(tenant, count):
    while tenant.stats().waiters != count:
        await asyncio.sleep(0)


def test_a_future_keeps_its_result(stream, tenant, full):
    pending = stream.async_allocate([MIB, "2MiB"], budget=tenant)
    assert (pending.ready(), pending.wait(0.001), pending.error()) == (False, False, None)
    full.close()
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: pending.get(), range(3)))
    assert [each.size for each in pending.get()] == [MIB, 2 * MIB]
    assert all(each is pending.get() for each in results)
    assert not pending.cancel()


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="an allocation no longer collects garbage")
def test_a_second_caller_waits_while_the_first_makes_the_result():
    output_of("""
        import gc, sys, threading
        import troupe

        pending = troupe.Runtime().device("cpu").make_stream().async_allocate([1, 2])
        pending.wait()
        results, calling = [], threading.Event()

        def call():
            calling.set()
            results.append(pending.get())

        def interrupt(phase, details):  # As a finalizer would, while the list is being made.
            gc.callbacks.clear()
            second.start()
            calling.wait()
            results.append("still waiting")

        second, get = threading.Thread(target=call), pending.get
        sys.setswitchinterval(1000)  # So a thread keeps the GIL until it waits.
        gc.set_threshold(1)
        gc.disable()
        spare_lists = [[] for _ in range(100)]  # The interpreter would reuse these unnoticed.
        gc.callbacks.append(interrupt)
        gc.enable()
        first = get()
        second.join()
        assert results[0] == "still waiting" and results[1] is first
    """)


def test_a_request_times_out_or_is_cancelled(stream, tenant, full):
    with pytest.raises(TimeoutError, match="tenant") as caught:
        stream.async_allocate(1, budget=tenant, timeout=0.001).get()
    assert type(caught.value) is troupe.TimedOut
    pending = stream.async_allocate(1, budget=tenant)
    assert pending.cancel()
    assert isinstance(pending.error(), troupe.Cancelled)
    with pytest.raises(troupe.InvalidArgument, match="nan"):
        stream.async_allocate(1, timeout=float("nan"))


def test_dropping_a_future_withdraws_the_request(stream, tenant, full):
    pending = stream.async_allocate(1, budget=tenant)
    assert not pending.wait(0.001)
    until(lambda: tenant.stats().waiters == 1)
    del pending
    until(lambda: tenant.stats().waiters == 0)


def test_awaiters_are_served_by_priority(stream, tenant, full):
    served = []

    async def request(priority):
        with await stream.async_allocate("4MiB", budget=tenant, priority=priority):
            served.append(priority)

    async def main():
        requests = asyncio.gather(*map(request, [1, 3, 2]))
        await waiters_reach(tenant, 3)
        full.close()
        await requests

    asyncio.run(main())
    assert served == [3, 2, 1]


def test_cancelling_the_asyncio_task_withdraws_the_request(stream, tenant, full):
    async def main():
        pending = stream.async_allocate(1, budget=tenant)
        task = asyncio.ensure_future(pending)
        await asyncio.sleep(0)
        await waiters_reach(tenant, 1)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert isinstance(pending.error(), troupe.Cancelled)
        await waiters_reach(tenant, 0)

    asyncio.run(main())


def test_memory_that_comes_with_the_cancellation_goes_back(stream, tenant, full):
    async def request():
        await stream.async_allocate(MIB, budget=tenant)

    async def main():
        task = asyncio.create_task(request())
        await waiters_reach(tenant, 1)
        full.close()
        until(lambda: tenant.stats().used_bytes == MIB)  # The loop has not heard.
        task.cancel()
        with pytest.raises(asyncio.CancelledError) as caught:
            await task
        until(lambda: tenant.stats().used_bytes == 0)
        assert caught.tb is not None

    asyncio.run(main())


def test_a_shutdown_wakes_the_awaiters(runtime, stream, tenant, full):
    async def main():
        task = asyncio.ensure_future(stream.async_allocate(1, budget=tenant))
        await waiters_reach(tenant, 1)
        runtime.shutdown()
        with pytest.raises(troupe.ShutDown):
            await task

    asyncio.run(main())


def test_loops_on_many_threads_share_a_budget(stream, tenant):
    async def request(value):
        with await stream.async_allocate(MIB, budget=tenant) as buffer:
            await stream.fill(buffer, value)
            return (await stream.download(troupe.read(buffer, size=1)))[0]

    async def main():
        return await asyncio.gather(*map(request, range(25)))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: asyncio.run(main()), range(4))) == [list(range(25))] * 4
    assert tenant.stats().peak_used_bytes <= 4 * MIB


def test_a_closed_loop_leaves_no_descriptor(cpu, host):
    async def main():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(cpu.pressure(), 0.001)

    def descriptors():
        asyncio.run(main())
        host.sync().get()
        gc.collect()
        return len(os.listdir("/proc/self/fd"))

    before = descriptors()
    for _ in range(5):
        asyncio.run(main())
    until(lambda: descriptors() <= before)

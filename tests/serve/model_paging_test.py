"""`--models`: more models than fit."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import FOREVER, Reply, wait_until
from repository import MIB

MODEL_MIB = 8
ROOM_FOR_ONE = ("--limit", "15MiB")
ROOM_FOR_TWO = ("--limit", "22MiB")


def add_models(repository, names):
    return {name: repository.add(name, mib=MODEL_MIB, external=name == "b") for name in names}


def ask_each(server, models, names):
    for name in names:
        models[name].check(server.ask(name))
    server.wait_until_idle()


def test_an_evicted_model_is_read_back_and_not_made_again(repository):
    models = add_models(repository, "abc")
    with repository.serve(*ROOM_FOR_TWO) as server:
        ask_each(server, models, "a")
        size = server.count("bytes", "a")
        assert models["a"].bytes <= size < 1.1 * models["a"].bytes
        assert server.count("resident_bytes", "a") == size <= server.stats()["paged_bytes"]
        assert (server.count("loads_total"), server.count("evictions_total")) == (1, 0)

        ask_each(server, models, "bc")
        missing = size - server.count("resident_bytes", "a")
        assert missing > 0 and server.count("evictions_total", "a") > 0
        assert server.count("resident_bytes") <= server.stats()["paged_bytes"] <= 22 * MIB
        loaded = server.count("loaded_bytes_total", "a")
        models["a"].path.write_text("The session no longer needs this.")
        ask_each(server, models, "aa")
        assert server.count("loaded_bytes_total", "a") == loaded + missing
        assert server.count("loads_total", "a") == 2
        assert server.count("sessions_total") == 3


def test_clients_get_their_own_answers_from_models_worth_four_times_the_limit(repository, rng):
    models = {name: repository.add(name, mib=MODEL_MIB) for name in "abcdefgh"}
    shares = [1 / (1 + rank) for rank in range(len(models))]
    names = [*models, *rng.choice(list(models), 120, p=[each / sum(shares) for each in shares])]

    def ask(number):
        name, x = names[number], range(number, number + 1 + number % 3)
        connection = server.send(name, x, tenant=f"t{number % 3}")
        if number % 10 == 9:
            connection.close()
        else:
            models[name].check(Reply(connection), x)

    options = ("--max-overtaking", 8, "--max-batch", "a=4", "--timeout", 60_000)
    with repository.serve(*ROOM_FOR_ONE, *options) as server:
        with ThreadPoolExecutor(16) as clients:
            list(clients.map(ask, range(len(names))))
        stats = server.stats()
        assert server.count("bytes") >= 4 * stats["limit_bytes"]
        assert stats["peak_reserved_bytes"] <= stats["limit_bytes"]
        assert server.count("loads_total") > server.count("sessions_total") == len(models)
        assert 0 < server.metrics().total("troupe_serve_most_overtaken") <= 8


@pytest.mark.parametrize("bound", [0, 3])
def test_requests_for_a_resident_model_go_first_up_to_the_bound(repository, bound):
    models = add_models(repository, "ab")
    with repository.serve(*ROOM_FOR_ONE, "--streams", 1, "--max-overtaking", bound) as server:
        ask_each(server, models, "ba")
        blocker = server.occupy("a")
        cold = server.accept("b")
        overtakers = [server.accept("a", turns=FOREVER) for _ in range(bound)]
        too_late = server.accept("a", turns=FOREVER)
        server.wait_for(queued_requests=bound, requests_waiting_for_model=2)
        blocker.close()
        for left in reversed(range(bound)):
            server.wait_for(queued_requests=left, batches=1, requests_waiting_for_model=2)
            overtakers.pop(0).close()
        models["b"].check(Reply(cold))  # Had the last gone first, it would never have ended.
        too_late.close()
        assert server.metrics().total("troupe_serve_most_overtaken") == bound


def test_one_load_serves_all_who_wait_for_it(repository):
    models = add_models(repository, "abc")
    with repository.serve(*ROOM_FOR_ONE) as server:
        ask_each(server, models, "bca")
        loads = server.count("loads_total")
        blocker = server.occupy("a")
        pending = [(name, server.accept(name)) for name in "bcbcbcbc"]
        assert server.count("waiting_requests", "b") == server.count("waiting_requests", "c") == 4
        blocker.close()
        for name, connection in pending:
            models[name].check(Reply(connection))
        assert server.count("loads_total") == loads + 2


def test_a_client_that_leaves_during_a_restore_costs_nothing_more(repository):
    models = add_models(repository, "ab")

    def work_for_b():
        (stats,) = server.client().get_inference_statistics("b")["model_stats"]
        return stats["execution_count"], server.count("loaded_bytes_total", "b")

    with repository.serve(*ROOM_FOR_ONE) as server:
        ask_each(server, models, "ba")
        before = work_for_b()
        blocker = server.occupy("a")
        leaver = server.accept("b")
        server.ask("b", timeout=20_000).expect_error(504, "deadline")
        leaver.close()
        server.wait_for(requests_waiting_for_model=0, requests=1)
        blocker.close()
        ask_each(server, models, "aa")
        assert work_for_b() == before
        assert server.metrics().total("troupe_serve_requests_total", code="499") == 2

        blocker = server.occupy("a")
        leaver, stayer = server.accept("b"), server.accept("b")
        leaver.close()
        server.wait_for(requests_waiting_for_model=1)
        blocker.close()
        models["b"].check(Reply(stayer))


def test_a_client_that_leaves_just_as_its_turn_comes_is_withdrawn(repository):
    models = add_models(repository, "ab")
    with repository.serve(*ROOM_FOR_ONE, "--streams", 1, "--max-overtaking", 0) as server:
        ask_each(server, models, "ba")
        blocker = server.occupy("a")
        cold, behind_it = server.accept("b"), server.accept("a", turns=FOREVER)
        # The server learns of both at once, and the first one's leaving admits the second.
        server.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, server.process.pid, os.WSTOPPED)
        cold.close()
        behind_it.close()
        server.process.send_signal(signal.SIGCONT)
        server.wait_for(requests=1)
        assert server.stats()["queued_requests"] == 0
        blocker.close()


def test_a_tenants_bounds_cover_requests_that_wait_for_a_model(repository):
    models = add_models(repository, "ab")
    with repository.serve(*ROOM_FOR_ONE, "--tenant-limit", "2MiB") as server:
        ask_each(server, models, "ba")
        server.ask("a", [1] * 200).expect_error(413, "budget of 2.00 MiB")
        blocker = server.occupy("a")
        flood = [server.send("b", tenant="flood") for _ in range(128)]
        server.wait_for(requests_waiting_for_model=128)
        assert server.ask("b", tenant="flood").status == 429
        quiet = server.accept("b", tenant="quiet")
        for connection in [*flood, blocker]:
            connection.close()
        models["b"].check(Reply(quiet))


def test_a_batch_evicts_other_models_but_must_fit_beside_its_own(repository):
    models = add_models(repository, "ab")
    with repository.serve(*ROOM_FOR_TWO, "--tenant-limit", "100%") as server:
        ask_each(server, models, "ba")
        ask_each(server, models, "ba")
        rows_in_a_mib = MIB // (4 * len(models["a"].table))
        x = range(8 * rows_in_a_mib)
        models["a"].check(server.ask("a", x), x)
        assert server.count("resident_bytes", "b") < server.count("bytes", "b")
        server.ask("a", range(16 * rows_in_a_mib)).expect_error(413, "the model leaves")
        ask_each(server, models, "ba")


def test_an_evicted_model_can_be_unloaded(repository):
    models = add_models(repository, "ab")
    with repository.serve(*ROOM_FOR_ONE) as server:
        ask_each(server, models, "ba")
        assert server.control("b", "unload").status == 200
        wait_until(lambda: server.count("resident_bytes", "b") == 0, "its memory")
        ask_each(server, models, "a")
        assert server.control("b", "load").status == 200
        ask_each(server, models, "bab")

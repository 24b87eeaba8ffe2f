"""The real process, when its ledger, its config or its clients misbehave."""

import resource
import socket
import sqlite3
import sys
from contextlib import closing
from queue import SimpleQueue
from urllib.parse import urlsplit

import pytest

from exporter.ledger.schema import FILE

ON_SAMPLE = """import sys
from exporter import define_ab
experiment = define_ab(
    variants={"a": {}, "b": {}}, on_sample=lambda s: sys.modules["taken"].put(s.metrics.turns)
)"""


def ledger_id(scrape):
    return scrape.series("turns_total")[0].labels["ledger"]


def sql(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(statement)


DAMAGE = {
    "garbage": lambda path: path.write_bytes(b"not a database" * 100),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:5000]),
    "pages zeroed": lambda path: path.write_bytes(path.read_bytes()[:8192].ljust(1 << 16, b"\0")),
    "table lost": lambda path: sql(path, "DROP TABLE abs"),
    "metadata lost": lambda path: sql(path, "DELETE FROM head"),
    "bad totals": lambda path: sql(path, "UPDATE arms SET totals = x'7b'"),
    "bad session": lambda path: sql(path, "UPDATE sessions SET state = x'7b'"),
    "one digit": lambda path: path.write_bytes(
        path.read_bytes().replace(b'"turns":1', b'"turns":7')
    ),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_ledger_is_set_aside_and_rebuilt_under_a_new_id(rig, serve, damage):
    log = rig.log().start().turn()
    before = ledger_id(rig.start())
    rig.close()
    sql(rig.data / FILE, "PRAGMA wal_checkpoint(TRUNCATE)")
    DAMAGE[damage](rig.data / FILE)
    log.turn()
    served = serve()
    scrape = served.shows("turns_total", 2)
    assert (ledger_id(scrape) != before, scrape.errors()) == (True, {"ledger": 1})
    assert "moved the damaged ledger" in served.output
    assert (rig.data / "ledger.damaged").exists()
    assert rig.samples() == []


@pytest.mark.parametrize("name", [".", FILE, "enrollments.sqlite"])
def test_data_that_is_deleted_while_in_use_is_reported_and_made_again(rig, serve, name):
    log = rig.log().start().turn()
    served, path = serve().ready(), rig.data / name
    if path.is_dir():
        path.rename(path.with_name("gone"))
    else:
        path.unlink()
    served.logged("No such file")
    log.turn()
    assert served.shows("turns_total", 2).errors() == {"ledger": 1}
    assert path.exists()


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_on_a_full_disk_it_stays_up_and_then_catches_up_exactly(rig, serve):
    def allow_files_of(size):
        resource.prlimit(served.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    log = rig.log().start().turn()
    served = serve().ready()
    allow_files_of(4096)
    log.turn().turn()
    scrape = served.shows("ab_exporter_stuck", 1)
    assert (scrape("turns_total"), scrape.errors()["ledger"] > 0) == (1, True)
    assert (served.get("/-/healthy")[0], served.get("/-/ready")[0]) == (200, 503)
    allow_files_of(resource.RLIM_INFINITY)
    assert ledger_id(served.shows("turns_total", 3)) == ledger_id(scrape)
    assert len(rig.samples()) == 2


def test_on_a_full_disk_on_sample_is_not_given_a_sample_again_at_each_try(rig, monkeypatch):
    taken = SimpleQueue()
    monkeypatch.setitem(sys.modules, "taken", taken)
    rig.declare(ON_SAMPLE, "exp.py")
    log = rig.log().start()
    rig.start()
    log.turn()
    rig.settle()
    assert taken.get(timeout=10) == 1
    rig.loop._callbacks.finish(10)
    rig.close()  # as when a write fails, so that the position is not stored
    log.turn()
    rig.reopen()
    rig.step()
    assert taken.get(timeout=10) == 2


def test_a_second_process_says_why_and_exits_or_waits_its_turn(rig, serve):
    rig.log().start().turn()
    first = serve().ready()
    refused, waiting = serve(), serve("--stay-up")
    assert refused.process.wait() == 2
    assert "another ab-exporter is using the data folder" in refused.output
    assert waiting.shows("ab_exporter_stuck", 1)("turns_total") is None
    first.stop()
    assert waiting.ready().scrape()("turns_total") == 1


def test_a_ledger_from_a_newer_release_is_refused_untouched(rig, serve):
    rig.start()
    rig.close()
    sql(rig.data / FILE, "PRAGMA user_version = 99")
    content = (rig.data / FILE).read_bytes()
    refused = serve()
    assert refused.process.wait() == 2
    assert "format 99, from a newer ab-exporter" in refused.output
    serve("--stay-up").shows("ab_exporter_stuck", 1)
    assert (rig.data / FILE).read_bytes() == content


def test_an_invalid_config_at_start_is_refused_or_waited_out(rig, serve):
    rig.declare("variants: {only: {}}")
    refused, waiting = serve(), serve("--stay-up")
    assert refused.process.wait() == 2
    assert "exp.yaml:1: variants: an experiment needs at least two" in refused.output
    assert "Traceback" not in refused.output
    assert waiting.shows("ab_exporter_stuck", 1)("ab_exporter_config_valid") == 0
    rig.declare("variants: {a: {}, b: {}}")
    scrape = waiting.ready().scrape()
    assert (scrape("ab_exporter_stuck"), scrape("turns_total")) == (0, 0)


@pytest.mark.parametrize("variable", ["AB_EXPORTER_MAX_ARMS", "AB_EXPORTER_DEV"])
def test_an_invalid_variable_is_refused_or_waited_out(serve, variable):
    refused, waiting = serve(env={variable: "some"}), serve("--stay-up", env={variable: "some"})
    assert (refused.process.wait(), variable in refused.output) == (2, True)
    waiting.shows("ab_exporter_stuck", 1)


def test_a_port_in_use_is_refused_or_waited_out(serve):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        refused, waiting = serve(port=port), serve("--stay-up", port=port)
        assert refused.process.wait() == 2
        assert f"cannot listen on 127.0.0.1:{port}" in refused.output
        waiting.logged("cannot listen")
        waiting.ready()  # it counts meanwhile
    assert waiting.get("/-/ready")[0] == 200


def test_configmap_updates_reload_and_an_invalid_one_leaves_the_last_good(rig, serve):
    def update(version, text):
        (rig.config / version / "ab").mkdir(parents=True)
        (rig.config / version / "ab/exp.yaml").write_text(text)
        (rig.config / "..data_tmp").symlink_to(version)
        (rig.config / "..data_tmp").replace(rig.config / "..data")

    (rig.config / "ab").rmdir()
    (rig.config / "ab").symlink_to("..data/ab")
    update("..1", "variants: {a: {label: One}, b: {}}")
    served = serve().ready()
    for label in ("Two", "Three"):
        update(f"..{label}", f"variants: {{a: {{label: {label}}}, b: {{}}}}")
        served.shows("variant_info", 1, label=label)
    update("..4", "variants: {a: {}}")
    scrape = served.shows("ab_exporter_config_valid", 0)
    assert (scrape("variant_info", label="Three"), scrape("ab_exporter_ready")) == (1, 1)
    served.logged("at least two variants")


def test_changed_settings_take_effect_without_a_restart(rig, serve):
    rig.log().start().turn()
    served = serve().ready()
    (rig.config / "exporter.yaml").write_text("history: exclude")
    served.shows("turns_total", 0)


@pytest.mark.slow
def test_more_idle_clients_than_descriptors_hold_up_neither_scrapes_nor_counting(
    rig, serve, cleanup
):
    served = serve(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128)))
    address = ("127.0.0.1", urlsplit(served.ready().url).port)
    for number in range(150):
        client = cleanup.enter_context(socket.create_connection(address))
        client.sendall(b"GET /metrics HTTP/1.1\r\nHost:"[: number % 30])
    rig.log().start().turn()
    assert served.shows("turns_total", 1).dropped() == {}


def test_when_asked_to_linger_it_serves_the_last_turn_once_more(rig, serve):
    log = rig.log().start()
    served = serve("--linger-seconds", "600").ready()
    log.turn()
    served.process.terminate()
    served.logged("for a last scrape")
    assert served.scrape()("turns_total") == 1
    assert served.process.wait(30) == 0


def test_nothing_is_written_under_the_root_and_no_conversation_leaves_it(rig, serve):
    def listing():
        return {path: path.stat().st_mtime_ns for path in rig.root.rglob("*")}

    rig.declare("variants: {a: {}, b: {}}\nderive: {x: {event: action.result, value: data.output}}")
    log = rig.log().start().turn()
    served = serve("--allow-anonymous").ready()
    log.append(b"CANARY\n").turn(errors=1).turn(status="error")
    before = listing()
    shown = served.shows("turns_total", 3).text + served.get("/v1/abs")[1].decode()
    stored = b"".join(path.read_bytes() for path in rig.data.iterdir())
    served.stop()
    assert "CANARY" not in shown + served.output + stored.decode("latin-1")
    assert listing() == before


def test_the_fold_is_unhealthy_once_it_has_stalled(rig):
    rig.start()
    rig.now += 61
    assert (rig.sidecar.published().is_healthy, rig.scrape()("ab_exporter_stuck")) == (False, 1)
    assert rig.settle()("ab_exporter_stuck") == 0

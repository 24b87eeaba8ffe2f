"""A fork starts with its source's events, and perhaps its usage. Only its own work counts."""

import shutil

import pytest

from tests.sources.openhands.conversation import TAGS

FORK = TAGS | {"variant": "fork"}


def own(scrape):
    names = ("turns_total", "tool_calls_total", "input_tokens_total")
    return tuple(scrape(name, variant="fork") for name in names)


def lose_file_times(conversation):
    for file in conversation.files:
        file.touch()


@pytest.mark.parametrize("keep_usage", [False, True])
@pytest.mark.parametrize("cost", [0.25, 0])
@pytest.mark.parametrize("source_is_gone", [False, True])
@pytest.mark.parametrize("zone", [-8, 9])
def test_only_its_own_work_counts(rig, keep_usage, cost, source_is_gone, zone):
    source = rig.conversation(zone=zone).run(cost=cost).run(cost=cost)
    fork = source.fork(2, keep_usage).tag(FORK)
    source.run(cost=cost)
    if source_is_gone:
        shutil.rmtree(source.path)
    assert own(rig.start()) == (0, 0, 0)
    fork.run(cost=cost)
    scrape = rig.settle()
    assert (own(scrape), scrape("cost_usd_total", variant="fork")) == ((1, 1, 100), cost)


def test_a_fork_is_not_read_until_it_has_its_meta_json(rig):
    rig.go_live()
    fork = rig.conversation().run().fork(2, keep_usage=True)
    rig.settle()
    fork.tag(FORK).run()
    assert own(rig.settle()) == (1, 1, 100)


@pytest.mark.parametrize("zone", [-8, 0, 9])
def test_in_a_backup_without_file_times_the_source_tells_the_copies(rig, zone):
    fork = rig.conversation(zone=zone).run().fork(2, keep_usage=True).tag(FORK).run()
    lose_file_times(fork)
    assert own(rig.lose_patience().start()) == (1, 1, 100)


def test_with_neither_source_nor_file_times_the_events_own_times_tell(rig):
    source = rig.conversation().run()
    lose_file_times(source.fork(2, keep_usage=True).tag(FORK).run())
    shutil.rmtree(source.path)
    assert own(rig.start()) == (1, 1, 100)


def test_a_source_that_is_half_copied_is_waited_for(rig, tmp_path):
    source = rig.conversation().run().run()
    lose_file_times(source.fork(2, keep_usage=False).tag(FORK).run())
    late = {file: file.rename(tmp_path / file.name) for file in source.files[4:]}
    rig.start()
    for file, aside in late.items():
        aside.rename(file)
    scrape = rig.settle()  # late history, which only the results show
    terms = ("turns", "toolCalls", "inputTokens")
    assert [scrape("analysis_moment", variant=FORK["variant"], term=t) for t in terms] == [
        1,
        1,
        100,
    ]


def test_derive_skips_the_copies(rig):
    rig.declare("variants: {a: , fork: }\nderive: {actions: {event: ActionEvent}}")
    rig.conversation().run().run().fork(2, keep_usage=False).tag(FORK).run()
    assert rig.start()("custom_total", variant="fork") == 1

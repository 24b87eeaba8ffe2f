"""meta.json names a conversation's owner, but OpenHands draws an arm for each run."""

import json

from exporter.core.users import bucket_of


def test_its_owner_is_the_unit_only_where_the_experiment_says_so(rig):
    for number in (1, 2):
        conversation = rig.conversation(number)
        conversation.run()
        meta = conversation.path / "meta.json"
        meta.write_text(json.dumps(json.loads(meta.read_text()) | {"user_id": "CANARY"}))

    def unit():
        return rig.client().simulate_get("/v1/abs").json["experiments"][0]["analysis"]["unit"]

    rig.start()
    assert unit() == "session"
    rig.declare("variants: {a: {}, b: {}}\nunit: user")
    rig.reload()
    assert unit() == "user"
    bucket = str(bucket_of("CANARY"))
    assert rig.scrape()("analysis_bucket_sum", term="sessions", bucket=bucket) == 2
    assert not any(b"CANARY" in path.read_bytes() for path in rig.data.iterdir())

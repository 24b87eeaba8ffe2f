"""Values that could not work are refused at install, and the rest arrive as they were typed."""

import json

import pytest
from ruamel.yaml import YAML

from exporter.config.loader import ConfigLoader
from tests.deploy import schema
from tests.deploy.helm import CHART
from tests.deploy.pod import Pod

STANDALONE = "mode: standalone\nstate: {existingClaim: theirs}\n"
AGENT = "agent: {image: mine}\n"
MONITORED = "scrape: {via: podMonitor}\n"
TWO = AGENT + "replicas: 2\n"
AUTO_STOP = "decision: {goal: costUsdPerSession, auto_stop: true}"
DEFAULTS = YAML(typ="safe").load(CHART / "values.yaml")


def experiment(more="", variants="{a: {}, b: {}}"):
    return f"experiments: {{e: {{control: a, variants: {variants}, {more}}}}}"


def scraped_at(port):
    return json.dumps({"prometheus.io/scrape": "true", "prometheus.io/port": str(port)})


def test_the_schema_follows_the_config_types():
    stored = json.loads(schema.PATH.read_text())["definitions"]
    assert stored == schema.definitions(), "run `python -m tests.deploy.schema`"


@pytest.mark.parametrize(
    ("values", "hint"),
    [
        ("replica: 2", "replica"),
        (AGENT + "traces: {enabled: true}", "auth.token.secret"),
        (
            "traces: {enabled: true}\nauth: {token: {secret: s}}\n"
            "agent: {image: mine, env: [{name: OTEL_EXPORTER_OTLP_ENDPOINT, value: theirs}]}",
            "traces.agentVariables=false",
        ),
        ("agent: {imag: mine}", "imag"),
        ("image: {tag: 1.10}", "tag"),
        ("settings: {max_arm: 9}", "max_arm"),
        ("settings: {max_arms: 0}", "max_arms"),
        ("settings: {data_dir: /elsewhere}", "data_dir"),
        ("state: {agentSdkRoot: /var/lib/agent-sdk}", "agentSdkRoot"),
        ("state: {agentSdkRoot: a/../..}", "agentSdkRoot"),
        ("otlp: {endpoint: 'collector:4318'}", "endpoint"),
        ("experimentFiles: {e.txt: x}", "e.txt"),
        ("experiments: {e: {variants: {a: {}, b: {}}}}", "control"),
        (experiment(variants="{a: {}}"), "variants"),
        ("experiments: {e: {split: {by: random}}}", "variants"),
        (experiment("segments: [userId]"), "segments"),
        (experiment(variants="{a: {}, b/c: {}}"), "b/c"),
        (experiment(variants="{a: {}, b: {lable: B}}"), "lable"),
        (experiment(variants="{a: {}, b: {label: 1.10}}"), "label"),
        (experiment(variants="{a: {}, b: {}, c: null}"), "variants/c"),
        (experiment(variants="{a: {}, on: {}}"), "put it in quotes"),
        (experiment(variants="{a: {}, 1.10: {}}"), "experimentFiles"),
        (experiment(variants="{b: {}, c: {}}"), '"a" is not one of its variants: b, c'),
        (TWO + experiment(AUTO_STOP), "settings.prometheus"),
        (TWO + f"experimentFiles: {{e.yaml: '{AUTO_STOP}'}}", "settings.prometheus"),
        (TWO + "experimentFiles: {e.py: 'decision=dict(auto_stop=True)'}", "settings.prometheus"),
        (experiment("force: c"), '"c" is not one'),
        (experiment("split: {by: hash}"), "session_hash"),
        (experiment("split: {by: random, holdout: 10}"), "holdout"),
        (experiment("split: {by: random, salt: x}"), "salt"),
        (experiment("split: {by: random, weights: {c: 1}}"), '"c" is not one'),
        (experiment("split: {by: random, weights: {a: 0, b: 0}}"), "positive weight"),
        (experiment("split: {by: if, where: {}, then: {by: always, variant: c}}"), '"c" is not'),
        (experiment("derive: {d: {where: {data.a: b}}}"), "event"),
        (experiment("derive: {d: {event: x, where: {data.country: NO}}}"), "data.country"),
        (experiment("derive: {d: {event: x, where: {toolName: b}}}"), "toolName"),
        (experiment("derive: {d: {event: x, value: usage.tokens}}"), "usage.tokens"),
        (experiment("split: {by: if, where: {channel: x}, then: {by: random}}"), "channel"),
        (experiment("metrics: [failurRate]"), "failureRate"),
        (experiment("metrics: [custom.d]"), "no rule of that name"),
        (experiment(variants="{a: {}, b: {plugins: [{ref: v1}]}}"), "source"),
        ("experiments: {d: {retired: true, name: e}, e: {retired: true}}", "one name"),
        (experiment("since: 2026-02-01, until: 2026-01-01"), "before since"),
        (experiment() + "\nexperimentFiles: {e.py: x}", "one name"),
        (AGENT + "replicas: 2\nstate: {existingClaim: shared}", "mode=standalone"),
        (AGENT + "replicas: 2\nledger: {existingClaim: shared}", "cannot share a ledger"),
        (AGENT + "state: {existingClaim: x}\nledger: {existingClaim: x}", "another claim"),
        (AGENT + "exporter: {port: 3000}", "change exporter.port"),
        (AGENT + "mode: embedded", "runs no agent"),
        (AGENT + "state: {agentSdkRoot: ''}", "no logs to read"),
        ("agent: {volumeMounts: [{name: ab-ledger, mountPath: /x}]}", "may not mount"),
        ("state: {existingClaim: real}", "made-up sessions"),
        ("state: {agentSdkRoot: '', openhandsRoot: x}", "your OpenHands server"),
        ("mode: standalone", "state.existingClaim"),
        (STANDALONE, "standalone.agentLabels"),
        (STANDALONE + "replicas: 2", "set replicas to 1"),
        ("settings: {linger_seconds: 56}", "terminationGracePeriodSeconds"),
        ("podAnnotations: {prometheus.io/port: '3000'}", "the exporter needs it"),
        ("podAnnotations: {prometheus.io/path: /stats}", "the exporter needs it"),
        (MONITORED + "podAnnotations: {prometheus.io/scrape: 'true'}", "twice"),
        (MONITORED + f"podAnnotations: {scraped_at(19464)}", "twice"),
        ("agent: {service: {annotations: {prometheus.io/scrape: 'true'}}}", "twice"),
        ("exporter: {port: null}", "port"),
        ("state: {size: null}", "size"),
        ("podSecurityContext: {runAsUser: 0}", "runAsNonRoot=false"),
        ("exporter: {securityContext: {runAsUser: 0}}", "runAsNonRoot=false"),
        ("agent: {image: mine, securityContext: {runAsUser: 0}}", "runAsNonRoot=false"),
        ("agent: {image: mine, securityContext: {runAsUser: 1000}}", "private files"),
        ("exporter: {env: [{name: AB_EXPORTER_HISTORY, value: none}]}", "use `settings`"),
        ("image: {repository: 'example.com/ab-exporter:0.1.0'}", "image.tag"),
        ("experiments: {e: {control: '', variants: {a: {}, b: {}}}}", "e/control"),
        (experiment("name: ' '"), "e/name"),
        (experiment("split: {by: always, variant: ''}"), "split/variant"),
        (experiment("derive: {d: {event: []}}"), "d/event"),
        (experiment("derive: {d: {event: ''}}"), "d/event"),
        (experiment(variants="{a: {}, b: {tags: {on: x}}}"), "put it in quotes"),
        ("networkPolicy: {enabled: true}", "exporterFrom"),
        ("networkPolicy: {enabled: true}\nmode: embedded", "cut off your agent"),
    ],
)
def test_a_mistake_is_refused_by_name(each_helm, values, hint):
    assert hint in each_helm.refusal(values)


@pytest.mark.parametrize("key", [key for key, default in DEFAULTS.items() if default])
def test_a_blank_in_place_of_a_default_is_refused(helm, key):
    assert f"missing property '{key}'" in helm.refusal(f"{key}:")


def test_a_blank_in_place_of_an_empty_default_changes_nothing(each_helm):
    def blanks(values):
        return {
            key: blanks(value) if value else None
            for key, value in values.items()
            if isinstance(value, dict) or value in ("", [])
        }

    assert each_helm.render(json.dumps(blanks(DEFAULTS))).objects == each_helm.render().objects


def test_a_parent_chart_may_have_a_condition_on_it(helm):
    assert helm.render("ab-exporter: {enabled: true}", chart=helm.example()).container()


@pytest.mark.parametrize(
    "values",
    [
        experiment(AUTO_STOP),
        TWO + "settings: {prometheus: 'http://prometheus:9090'}\n" + experiment(AUTO_STOP),
        TWO + f"experimentFiles: {{e.yaml: '# {AUTO_STOP}'}}",
        "image: {repository: 'example.com:5000/ab-exporter'}",
        MONITORED + f"podAnnotations: {scraped_at(3000)}",
        "podSecurityContext: {runAsUser: 0, runAsNonRoot: false}",
        "agent: {image: mine, securityContext: {runAsUser: 10001}}",
        "agent: {image: mine, securityContext: {runAsUser: 0, runAsNonRoot: false}}\n"
        "exporter: {securityContext: {runAsUser: 10001}}",
        "exporter: {env: [{name: AB_EXPORTER_PROMETHEUS, valueFrom: {secretKeyRef: {}}}]}",
    ],
)
def test_what_only_resembles_a_mistake_is_accepted(each_helm, values):
    assert each_helm.render(values).container()


def test_a_native_sidecar_is_refused_where_it_would_block_the_agent(helm):
    assert "nativeSidecar=false" in helm.refusal("", "--kube-version=1.28.9")
    helm.render("", "--kube-version=1.29.0-eks-1")


def test_text_and_numbers_reach_the_exporter_unchanged(each_helm, tmp_path):
    text = "variants:\n  1.10: {label: '{{ .Values }} <é😀>'}\n  on:\n    label: |+\n      x\n\n"
    (tmp_path / "text.yaml").write_text(text)
    values = """
        settings: {max_line_bytes: 68719476736, sample_retention_days: 0.0000001}
        experiments:
          old: {retired: true}
          discovered: {since: 2026-03-02, segments: [plan]}
          typed:
            control: "on"
            since: 2026-03-01
            variants:
              "on": {label: "1.10", instructions: "{{ .Release.Name }}\\n  $(HOME): no\\n"}
              "off": {label: "null"}
            split: {by: session_hash, salt: "007", weights: {"on": 30000000, "off": 0}}
          tagged:
            name: A name with spaces
            control: a
            variants:
              a: {model: small, plugins: [{source: x, ref: "1.10"}], tags: {variant: a}}
              b: {label: "=", description: "<< é😀"}
            split: {by: if, where: {attributes.plan: [pro, "7"]}, then: {by: random}}
            derive: {score: {event: scored, value: data.score}}
            metrics: [failureRate, custom.score]
    """
    flag = f"--set-file=experimentFiles.whole\\.yaml={tmp_path}/text.yaml"
    pod = Pod(each_helm.render(values, flag), tmp_path)
    (pod.volume("ab-settings") / "ab").symlink_to(pod.volume("ab-experiments"))
    config = ConfigLoader(pod.volume("ab-settings"), {}).load()

    assert (pod.volume("ab-experiments") / "whole.yaml").read_text() == text
    assert (config.settings.max_line_bytes, config.settings.sample_retention_days) == (2**36, 1e-7)
    assert config.declared.experiments["old"].retired
    assert str(config.declared.experiments["discovered"].since) == "2026-03-02"
    tagged = config.declared.experiments["A name with spaces"]
    assert tagged.variants["a"].plugins[0].ref == "1.10"
    assert (tagged.variants["b"].label, tagged.variants["b"].description) == ("=", "<< é😀")
    assert tagged.metrics == ["failureRate", "custom.score"]
    typed = config.declared.experiments["typed"]
    assert {key: v.label for key, v in typed.variants.items()} == {"on": "1.10", "off": "null"}
    assert typed.variants["on"].instructions == "{{ .Release.Name }}\n  $(HOME): no\n"
    assert (typed.control, str(typed.since)) == ("on", "2026-03-01")
    assert (typed.split.salt, typed.split.weights) == ("007", {"on": 30_000_000, "off": 0})

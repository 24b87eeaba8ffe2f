# Any agent that sends OpenTelemetry traces. It needs no state volume.
agent:
  image: example.com/you/weather-agent:1.10
traces: {enabled: true}
state: {agentSdkRoot: ""}
auth:
  token: {secret: ab-token}
settings:
  prices:
    my-finetune: {input: 3, output: 12}
experiments:
  small-model:
    control: large
    variants:
      large: {model: gpt-4o}
      small: {model: gpt-4o-mini}
    split: {by: session_hash}

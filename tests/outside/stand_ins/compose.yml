# What the test adds to the real compose file: a model beyond the gateway, JSON for the relay, and quicker leases.
x-quick: &quick
  WITHY_HEARTBEAT_MS: "1000"

services:
  coordinator:
    environment:
      <<: *quick
      OTEL_EXPORTER_OTLP_TRACES_PROTOCOL: http/json
  worker:
    environment: *quick
  model:
    image: ${JAEGER_IMAGE}
    entrypoint: [python3, /stand_ins/model.py]
    init: true
    networks: [outside]

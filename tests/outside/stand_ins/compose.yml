# What the test adds to the real compose file: a model and a Gitea outside, JSON for the relay, and quicker leases.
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
  gitea:
    image: ${JAEGER_IMAGE}
    entrypoint: [python3, /stand_ins/gitea.py, /usr/local/bin/gitea, "0.0.0.0:3000", "http://gitea:3000"]
    working_dir: /tmp
    init: true
    networks: [outside]
    ports: ["${GITEA_PUBLISH}:3000"]
  forge:
    command: [serve, forge, --listen=0.0.0.0:7423, --config=/etc/forge, --every=1s]
    volumes: ["${WITHY_TLS_FOLDER}/config.toml:/etc/forge/config.toml:ro"]

# A team's server. docs/deployment.md says how to use it.
x-withy: &withy
  image: ${WITHY_IMAGE:-withy:local}
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # Time for jobs to store their work.
  stop_grace_period: 1m
  logging: &logging
    driver: json-file
    options: { max-size: 20m, max-file: "3" }

x-inside: &inside
  WITHY_SERVER: http://coordinator:7420
  # These tokens never leave the internal network.
  WITHY_INSECURE: "1"

services:
  coordinator:
    <<: *withy
    build:
      context: .
      args:
        BUILD_IMAGE: ${WITHY_BUILD_IMAGE:-rust:1.95-bookworm}
        RUNTIME_IMAGE: ${WITHY_RUNTIME_IMAGE:-debian:bookworm-slim}
    command:
      - serve
      - coordinator
      - --listen=0.0.0.0:7420
      - --gateway-url=http://gateway:7421
      - --config=/etc/withy
      - --first-tokens=/run/withy/tokens
      - --metrics=0.0.0.0:7424
      - --trace-url=${JAEGER_URL:-http://localhost:16686}/trace/
    environment:
      OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: http://jaeger:4318/v1/traces
      OTEL_EXPORTER_OTLP_METRICS_ENDPOINT:
      WITHY_TRACE_TITLES: ${WITHY_TRACE_TITLES:-true}
      WITHY_DASHBOARD_URL: ${WITHY_DASHBOARD_URL:-http://localhost:7422}
      WITHY_KEEP:
      # A mirror that is named here is used by every job, and `setup` may reach it.
      GOPROXY:
      NPM_CONFIG_REGISTRY:
      PIP_INDEX_URL:
      UV_DEFAULT_INDEX:
      # For the health check, and for `docker compose exec coordinator withy …`.
      WITHY_SERVER: http://127.0.0.1:7420
      WITHY_TOKEN_FILE: /run/withy/tokens/admin/token
    volumes:
      - state:/var/lib/withy
      - admin-token:/run/withy/tokens/admin
      - dashboard-token:/run/withy/tokens/dashboard
      - forge-token:/run/withy/tokens/forge
      - gateway-token:/run/withy/tokens/gateway
      - worker-token:/run/withy/tokens/worker
      - ./deploy/config:/etc/withy:ro
    networks: [inside, published]
    ports: ["${WITHY_PUBLISH:-127.0.0.1:7420}:7420", "${WITHY_PUBLISH_METRICS:-127.0.0.1:7424}:7424"]
    read_only: true
    tmpfs: [/tmp]
    cpus: 2
    mem_limit: 4g
    pids_limit: 2048

  gateway:
    <<: *withy
    pull_policy: never
    command: [serve, gateway, --listen=0.0.0.0:7421, --config=/etc/withy]
    environment:
      <<: *inside
      WITHY_TOKEN_FILE: /run/withy/tokens/gateway/token
      # From your shell, or from a file .env beside this one.
      ANTHROPIC_API_KEY:
      ANTHROPIC_BASE_URL:
      OPENAI_API_KEY:
      OPENAI_BASE_URL:
      OPENROUTER_API_KEY:
    volumes:
      - gateway-token:/run/withy/tokens/gateway:ro
      - ./deploy/config/config.toml:/etc/withy/config.toml:ro
    networks: [inside, outside]
    healthcheck:
      test: [CMD, withy, serve, health, --port=7421]
    depends_on:
      coordinator: { condition: service_healthy }
    read_only: true
    cpus: 1
    mem_limit: 1g
    pids_limit: 512

  # One job at a time, since the jobs of one container would share its ports. Add more with `--scale worker=N`.
  worker:
    <<: *withy
    image: ${WITHY_WORKER_IMAGE:-${WITHY_IMAGE:-withy:local}}
    pull_policy: never
    command: [serve, worker]
    environment:
      <<: *inside
      WITHY_TOKEN_FILE: /run/withy/tokens/worker/token
      WITHY_KEEP:
    volumes:
      - worker-token:/run/withy/tokens/worker:ro
      # Each container's own mirrors and worktrees.
      - /var/lib/withy
    networks: [inside]
    depends_on:
      coordinator: { condition: service_healthy }
    deploy:
      replicas: 3
      resources:
        limits: { cpus: "2", memory: 4g, pids: 4096 }

  # Each visitor has a token of their own. Its own only signs people in, with deploy/compose.oidc.yml.
  dashboard:
    <<: *withy
    pull_policy: never
    command: [serve, dashboard, --listen=0.0.0.0:7422]
    environment:
      <<: *inside
      WITHY_DASHBOARD_URL:
    networks: [inside, published]
    ports: ["${WITHY_PUBLISH_DASHBOARD:-127.0.0.1:7422}:7422"]
    healthcheck:
      test: [CMD, withy, serve, health, --port=7422, --server=]
    depends_on:
      coordinator: { condition: service_healthy }
    read_only: true
    cpus: 1
    mem_limit: 512m
    pids_limit: 128

  # It is idle until config.toml lists a repository.
  forge:
    <<: *withy
    pull_policy: never
    command: [serve, forge, --listen=0.0.0.0:7423, --config=/etc/withy]
    environment:
      <<: *inside
      WITHY_TOKEN_FILE: /run/withy/tokens/forge/token
      FORGE_TOKEN:
      FORGE_WEBHOOK_SECRET:
    volumes:
      - clones:/var/lib/withy
      - forge-token:/run/withy/tokens/forge:ro
      - ./deploy/config/config.toml:/etc/withy/config.toml:ro
    networks: [inside, outside]
    ports: ["${WITHY_PUBLISH_WEBHOOKS:-127.0.0.1:7423}:7423"]
    healthcheck:
      test: [CMD, withy, serve, health, --port=7423]
    depends_on:
      coordinator: { condition: service_healthy }
    read_only: true
    tmpfs: [/tmp]
    cpus: 1
    mem_limit: 2g
    pids_limit: 512

  jaeger:
    image: ${JAEGER_IMAGE:-jaegertracing/jaeger:2.20.0}
    command: [--config, /etc/jaeger/config.yaml]
    restart: unless-stopped
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    logging: *logging
    volumes:
      # The one folder of that image in which its user may write.
      - traces:/tmp
      - ./deploy/jaeger.yaml:/etc/jaeger/config.yaml:ro
    networks: [published]
    # Jaeger asks for no password.
    ports: ["${JAEGER_PUBLISH:-127.0.0.1:16686}:16686"]
    healthcheck:
      test: [CMD, wget, --quiet, --spider, "http://127.0.0.1:13133/status"]
      interval: 5s
      start_period: 30s
    cpus: 1
    mem_limit: 2g
    pids_limit: 512

networks:
  inside:
    internal: true
  # Ports can't be published from an internal network. Without masquerading, this one leads nowhere but to the host.
  published:
    driver_opts:
      com.docker.network.bridge.enable_ip_masquerade: "false"
  outside:

volumes:
  state:
  admin-token:
  dashboard-token:
  forge-token:
  gateway-token:
  worker-token:
  clones:
  traces:

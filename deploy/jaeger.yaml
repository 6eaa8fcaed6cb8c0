# Jaeger v2, keeping traces on disk for a week.
receivers:
  otlp:
    protocols:
      grpc: { endpoint: "0.0.0.0:4317" }
      http: { endpoint: "0.0.0.0:4318" }
processors:
  batch: {}
exporters:
  jaeger_storage_exporter: { trace_storage: disk }
extensions:
  healthcheckv2:
    use_v2: true
    http: { endpoint: "0.0.0.0:13133" }
  jaeger_query:
    storage: { traces: disk }
    http: { endpoint: "0.0.0.0:16686" }
  jaeger_storage:
    backends:
      disk:
        badger:
          ephemeral: false
          ttl: { spans: 168h }
          directories: { keys: /tmp/badger/keys, values: /tmp/badger/values }
service:
  extensions: [jaeger_storage, jaeger_query, healthcheckv2]
  pipelines:
    traces: { receivers: [otlp], processors: [batch], exporters: [jaeger_storage_exporter] }

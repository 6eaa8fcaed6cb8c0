# Adds a TLS port for other machines, from cert.pem and key.pem in deploy/tls, which user 10001 must be able to read.
services:
  coordinator:
    environment:
      WITHY_LISTEN_TLS: 0.0.0.0:7443
      WITHY_TLS_CERT: /run/withy/tls/cert.pem
      WITHY_TLS_KEY: /run/withy/tls/key.pem
    volumes:
      - ${WITHY_TLS_FOLDER:-./deploy/tls}:/run/withy/tls:ro
    ports: ["${WITHY_PUBLISH_TLS:-0.0.0.0:7443}:7443"]

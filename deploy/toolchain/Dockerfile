# A worker with a team's toolchain. Jobs can read what is under /usr, and the toolchains on PATH.
# docs/deployment.md says how to use it.
ARG WITHY_IMAGE=withy:local
FROM ${WITHY_IMAGE}
USER root
RUN apt-get update \
    && apt-get install --yes --no-install-recommends make python3 python3-venv \
    && rm -rf /var/lib/apt/lists/*
USER 10001:10001
# A plan asks for it with `worker = "python"`.
ENV WITHY_LABELS=python

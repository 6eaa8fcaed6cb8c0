# A worker with a team's toolchain: here, all that `withy init` proposes for Python. Jobs can read what is under /usr, and
# the toolchains on PATH. docs/deployment.md says how to use it.
ARG WITHY_IMAGE=withy:local
FROM ${WITHY_IMAGE}
ARG PIP_INDEX_URL
USER root
RUN apt-get update \
    && apt-get install --yes --no-install-recommends make python3 python3-venv python-is-python3 \
    && rm -rf /var/lib/apt/lists/*
RUN python3 -m venv /usr/local/lib/uv \
    && /usr/local/lib/uv/bin/pip install --no-cache-dir uv \
    && ln -s /usr/local/lib/uv/bin/uv /usr/local/bin/uv
USER 10001:10001
# A plan asks for it with `worker = "python"`.
ENV WITHY_LABELS=python

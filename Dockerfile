# One image for every service. A team adds its toolchain on top of it: see deploy/toolchain/Dockerfile.
ARG BUILD_IMAGE=rust:1.95-bookworm
ARG RUNTIME_IMAGE=debian:bookworm-slim

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --bin withy \
    && mv target/release/withy /usr/local/bin/withy \
    && rm -rf target

FROM ${RUNTIME_IMAGE}
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git git-lfs \
    && rm -rf /var/lib/apt/lists/*
# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --create-home withy \
    && install --directory --owner withy --group withy --mode 700 /var/lib/withy \
        /run/withy/tokens/admin /run/withy/tokens/dashboard /run/withy/tokens/forge \
        /run/withy/tokens/gateway /run/withy/tokens/worker
COPY --from=build /usr/local/bin/withy /usr/local/bin/withy
USER 10001:10001
WORKDIR /home/withy
ENV HOME=/home/withy WITHY_HOME=/var/lib/withy WITHY_LOG_FORMAT=json LANG=C.UTF-8
HEALTHCHECK --interval=5s --timeout=5s --start-period=30s CMD ["withy", "serve", "health"]
ENTRYPOINT ["withy"]

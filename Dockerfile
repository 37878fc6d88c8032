# One static program, with the webhook and the controller. scripts/image builds the same image without a Docker engine.
FROM rust:1.95.0-bookworm AS source
WORKDIR /src
COPY . .

# `docker build --target command --output FOLDER .` writes the whole `fencepost` command to FOLDER.
FROM source AS build-command
RUN cargo rustc --locked --release --bin fencepost -- -C target-feature=+crt-static
FROM scratch AS command
COPY --from=build-command /src/target/release/fencepost /fencepost

FROM source AS build
RUN cargo rustc --locked --release --features image --bin fencepost-server -- \
    -C target-feature=+crt-static -C link-arg=-Wl,-z,pack-relative-relocs
FROM scratch
COPY --from=build /src/target/release/fencepost-server /fencepost
USER 65532:65532
ENTRYPOINT ["/fencepost"]

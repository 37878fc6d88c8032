# One static binary and nothing else. scripts/image builds the same image without a Docker engine.
FROM rust:1.95.0-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo rustc --locked --release --bin fencepost -- -C target-feature=+crt-static

FROM scratch
COPY --from=build /src/target/release/fencepost /fencepost
USER 65532:65532
ENTRYPOINT ["/fencepost"]

ARG BUILD_IMAGE=rust:1.95-bookworm
ARG RUN_IMAGE=debian:bookworm-slim

FROM ${BUILD_IMAGE} AS build
COPY . /source
RUN cargo install --locked --path /source --root /out

FROM ${RUN_IMAGE}
# A new volume takes the owner of the folder that it is mounted on.
RUN useradd --uid 10001 --no-create-home shardtop \
    && install -d -o shardtop -m 700 /data /secrets
COPY --from=build /out/bin/shardtop /usr/local/bin/shardtop
USER 10001
ENV SHARDTOP_LISTEN=0.0.0.0:7411 SHARDTOP_DATA=/data
EXPOSE 7411
HEALTHCHECK --interval=2s --timeout=6s --retries=5 --start-period=60s CMD ["shardtop", "status"]
ENTRYPOINT ["shardtop"]
CMD ["serve"]

# A coordinator and five shards. From the top of the repository:
#
#   docker compose -f deploy/docker-compose.yml up -d --build
#
# Every connection has TLS and a token, from secrets that the first start makes. The shards
# have a token of their own, which only the coordinator is given.

x-node: &node
  image: shardtop:local
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  stop_grace_period: 60s

x-tls: &tls
  SHARDTOP_TLS_CERT: /secrets/cert.pem
  SHARDTOP_TLS_KEY: /secrets/key.pem
  SHARDTOP_TLS_CA: /secrets/cert.pem
  SHARDTOP_SERVER: https://localhost:7411

x-shard: &shard
  <<: *node
  command: shard
  environment:
    <<: *tls
    SHARDTOP_MEMORY: ${SHARD_MEMORY:-1GiB}
    SHARDTOP_WRITE_TOKEN_FILE: /secrets/shards/write-token
    SHARDTOP_TOKEN_FILE: /secrets/shards/write-token
  depends_on:
    secrets: {condition: service_completed_successfully}

services:
  secrets:
    <<: *node
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args:
        BUILD_IMAGE: ${BUILD_IMAGE:-rust:1.95-bookworm}
        RUN_IMAGE: ${RUN_IMAGE:-debian:bookworm-slim}
    restart: "no"
    healthcheck: {disable: true}
    entrypoint: [sh, -ec]
    command:
      - |
        shardtop secrets /secrets/shards
        shardtop secrets /secrets --host coordinator,shard-1,shard-2,shard-3,shard-4,shard-5,shard-6,shard-7,shard-8,shard-9
    volumes: ["secrets:/secrets"]

  coordinator:
    <<: *node
    command: coordinator
    environment:
      <<: *tls
      SHARDTOP_SHARD: https://shard-1:7411,https://shard-2:7411,https://shard-3:7411,https://shard-4:7411,https://shard-5:7411
      SHARDTOP_SHARD_TOKEN_FILE: /secrets/shards/write-token
      SHARDTOP_READ_TOKEN_FILE: /secrets/read-token
      SHARDTOP_WRITE_TOKEN_FILE: /secrets/write-token
      SHARDTOP_TOKEN_FILE: /secrets/write-token
    ports: ["127.0.0.1:${SHARDTOP_PORT:-7411}:7411"]
    volumes: ["secrets:/secrets:ro"]
    depends_on:
      shard-1: {condition: service_healthy}
      shard-2: {condition: service_healthy}
      shard-3: {condition: service_healthy}
      shard-4: {condition: service_healthy}
      shard-5: {condition: service_healthy}

  shard-1:
    <<: *shard
    volumes: ["shard-1:/data", "secrets:/secrets:ro"]

  shard-2:
    <<: *shard
    volumes: ["shard-2:/data", "secrets:/secrets:ro"]

  shard-3:
    <<: *shard
    volumes: ["shard-3:/data", "secrets:/secrets:ro"]

  shard-4:
    <<: *shard
    volumes: ["shard-4:/data", "secrets:/secrets:ro"]

  shard-5:
    <<: *shard
    volumes: ["shard-5:/data", "secrets:/secrets:ro"]

volumes:
  secrets:
  shard-1:
  shard-2:
  shard-3:
  shard-4:
  shard-5:

# Three NATS nodes, two shards of two replicas each, and two coordinators:
#
#   docker compose -f deploy/docker-compose.replicated.yml up -d --build
#
# To outlast the loss of a machine, spread these services over three.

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
  SHARDTOP_NATS: tls://nats-1:4222,tls://nats-2:4222,tls://nats-3:4222
  SHARDTOP_NATS_CA: /secrets/cert.pem
  SHARDTOP_NATS_TOKEN_FILE: /secrets/nats/write-token

x-nats: &nats
  image: ${NATS_IMAGE:-nats:2.11-alpine}
  restart: unless-stopped
  entrypoint: [sh, -ec]
  command:
    - |
      cat >/tmp/nats.conf <<END
      server_name: "$$HOSTNAME"
      authorization {token: "$$(cat /secrets/nats/write-token)"}
      tls {cert_file: "/secrets/cert.pem", key_file: "/secrets/key.pem"}
      jetstream {store_dir: "/data", ${NATS_SYNC-sync_interval: always}}
      cluster {
        name: shardtop
        port: 6222
        tls {cert_file: "/secrets/cert.pem", key_file: "/secrets/key.pem", ca_file: "/secrets/cert.pem"}
        routes: ["nats://nats-1:6222", "nats://nats-2:6222", "nats://nats-3:6222"]
      }
      END
      exec nats-server --config /tmp/nats.conf
  depends_on:
    secrets: {condition: service_completed_successfully}

x-replica: &replica
  <<: *node
  environment:
    <<: *tls
    SHARDTOP_MEMORY: ${SHARD_MEMORY:-1GiB}
    SHARDTOP_WRITE_TOKEN_FILE: /secrets/shards/write-token
    SHARDTOP_TOKEN_FILE: /secrets/shards/write-token
  depends_on: [nats-1, nats-2, nats-3]

x-coordinator: &coordinator
  <<: *node
  command: coordinator
  environment:
    <<: *tls
    SHARDTOP_SHARD: a=https://a1:7411+https://a2:7411,b=https://b1:7411+https://b2:7411
    SHARDTOP_SHARD_TOKEN_FILE: /secrets/shards/write-token
    SHARDTOP_READ_TOKEN_FILE: /secrets/read-token
    SHARDTOP_WRITE_TOKEN_FILE: /secrets/write-token
    SHARDTOP_TOKEN_FILE: /secrets/write-token
  volumes: ["secrets:/secrets:ro"]
  depends_on:
    a1: {condition: service_healthy}
    a2: {condition: service_healthy}
    b1: {condition: service_healthy}
    b2: {condition: service_healthy}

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
        shardtop secrets /secrets/nats
        shardtop secrets /secrets --host coordinator-1,coordinator-2,a1,a2,b1,b2,nats-1,nats-2,nats-3
    volumes: ["secrets:/secrets"]

  nats-1:
    <<: *nats
    hostname: nats-1
    volumes: ["nats-1:/data", "secrets:/secrets:ro"]

  nats-2:
    <<: *nats
    hostname: nats-2
    volumes: ["nats-2:/data", "secrets:/secrets:ro"]

  nats-3:
    <<: *nats
    hostname: nats-3
    volumes: ["nats-3:/data", "secrets:/secrets:ro"]

  a1:
    <<: *replica
    command: shard --partition a
    volumes: ["a1:/data", "secrets:/secrets:ro"]

  a2:
    <<: *replica
    command: shard --partition a
    volumes: ["a2:/data", "secrets:/secrets:ro"]

  b1:
    <<: *replica
    command: shard --partition b
    volumes: ["b1:/data", "secrets:/secrets:ro"]

  b2:
    <<: *replica
    command: shard --partition b
    volumes: ["b2:/data", "secrets:/secrets:ro"]

  coordinator-1:
    <<: *coordinator
    ports: ["127.0.0.1:${SHARDTOP_PORT_1:-7411}:7411"]

  coordinator-2:
    <<: *coordinator
    ports: ["127.0.0.1:${SHARDTOP_PORT_2:-7412}:7411"]

volumes:
  secrets:
  nats-1:
  nats-2:
  nats-3:
  a1:
  a2:
  b1:
  b2:

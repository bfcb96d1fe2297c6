# Sourced by the load tests. Starts a cluster of its own, as local processes or, with the argument
# `compose`, in containers; points the SHARDTOP_ variables at it; and removes it at the end.
# shellcheck shell=bash
set -euo pipefail
deploy=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
mode=${1:-local}
work=$(mktemp -d)
nodes=(coordinator shard-1 shard-2 shard-3 shard-4 shard-5)
binary=${SHARDTOP:-$deploy/../target/release/shardtop}
[ -n "${SHARDTOP:-}" ] || cargo build --quiet --release --manifest-path "$deploy/../Cargo.toml"

shardtop() { "$binary" "$@"; }

wait_until_healthy() {
  for _ in $(seq 300); do
    shardtop status >/dev/null 2>&1 && return
    sleep 0.2
  done
  shardtop status
}

case $mode in
local)
  declare -A pids addresses
  faults=(crash pause)
  start() {
    local args=(shard --data "$work/$1")
    [ "$1" != coordinator ] || args=(coordinator --shard "$shards")
    : >"$work/$1.out"
    "$binary" "${args[@]}" --listen "${addresses[$1]:-127.0.0.1:0}" >"$work/$1.out" 2>>"$work/$1.log" &
    pids[$1]=$!
    until [ -s "$work/$1.out" ]; do kill -0 $! && sleep 0.05; done
    addresses[$1]=$(sed 's|.*//||' "$work/$1.out")
  }
  stop() { kill -"$2" "${pids[$1]}" && { wait "${pids[$1]}" || true; } 2>/dev/null; }
  up() {
    shards=
    for node in "${nodes[@]:1}"; do start "$node" && shards+=${shards:+,}${addresses[$node]}; done
    start coordinator
    export SHARDTOP_SERVER=${addresses[coordinator]}
    wait_until_healthy
  }
  down() { for node in "${nodes[@]}"; do stop "$node" TERM; done; }
  crash() { stop "$1" KILL && sleep "$2" && start "$1"; }
  pause() { kill -STOP "${pids[$1]}" && sleep "$2" && kill -CONT "${pids[$1]}"; }
  pid_of() { echo "${pids[$1]}"; }
  remove() { for node in "${!pids[@]}"; do stop "$node" KILL || true; done; }
  ;;
compose)
  faults=(crash pause cut_off)
  project=shardtop-test-$$
  export SHARDTOP_PORT=${SHARDTOP_PORT:-17411}
  tool=(docker compose)
  docker compose version >/dev/null 2>&1 || tool=(docker-compose)
  compose() { "${tool[@]}" -p "$project" -f "$deploy/docker-compose.yml" "$@"; }
  container() { docker ps -aq -f "label=com.docker.compose.project=$project" -f "label=com.docker.compose.service=$1"; }
  up() {
    compose up -d --build >"$work/compose.log" 2>&1 || { cat "$work/compose.log" && false; }
    for file in cert.pem write-token; do compose exec -T coordinator cat "/secrets/$file" >"$work/$file"; done
    export SHARDTOP_SERVER=https://localhost:$SHARDTOP_PORT SHARDTOP_TLS_CA=$work/cert.pem
    export SHARDTOP_TOKEN_FILE=$work/write-token
    wait_until_healthy
  }
  down() { compose down >/dev/null 2>&1; }
  crash() { docker kill "$(container "$1")" && sleep "$2" && docker start "$(container "$1")"; } >/dev/null
  pause() { docker pause "$(container "$1")" && sleep "$2" && docker unpause "$(container "$1")"; } >/dev/null
  cut_off() {
    docker network disconnect "${project}_default" "$(container "$1")" && sleep "$2"
    docker network connect --alias "$1" "${project}_default" "$(container "$1")"
  }
  pid_of() { docker inspect -f '{{.State.Pid}}' "$(container "$1")"; }
  remove() { compose down --volumes --timeout 1 >/dev/null 2>&1; }
  ;;
*) echo "usage: $0 [local|compose]" >&2 && exit 2 ;;
esac

load_pid=
# Runs `shardtop load` in the background; `finish_load` gives its exit status.
start_load() {
  "$binary" load --json "$@" &
  load_pid=$!
}
is_loading() { kill -0 "$load_pid" 2>/dev/null; }
finish_load() { wait "$load_pid" && load_pid=; }

trap '[ -z "$load_pid" ] || kill "$load_pid" 2>/dev/null || true; remove; rm -rf "$work"' EXIT
up

# Two workers on one PostgreSQL, behind HAProxy. Keep the two secrets in deploy/.env, as hex from
# `openssl rand -hex 24`, and open http://127.0.0.1:8765 after:
#
#   docker compose -f deploy/compose.yaml up --build
#
# Add TLS in haproxy.cfg before you publish the port beyond loopback.

x-worker: &worker
  build: {context: .., dockerfile: deploy/Dockerfile}
  environment:
    STREAMGUARD_STORE: postgresql://streamguard:${POSTGRES_PASSWORD:?set it in deploy/.env}@postgres/streamguard
    STREAMGUARD_TOKEN: ${STREAMGUARD_TOKEN:?set it in deploy/.env}
    STREAMGUARD_CALL_TOKEN: ${STREAMGUARD_CALL_TOKEN:-}
    STREAMGUARD_WEBHOOK_SECRET: ${STREAMGUARD_WEBHOOK_SECRET:-}
  command: [--websocket, "0.0.0.0:8765", "--webhook=${WEBHOOK_URL:-}"]
  depends_on:
    postgres: {condition: service_healthy}
  stop_grace_period: 45s
  restart: unless-stopped

services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: streamguard
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in deploy/.env}
    volumes: ["calls:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=streamguard]
      interval: 2s
      retries: 30
    restart: unless-stopped
  worker1: *worker
  worker2: *worker
  haproxy:
    image: haproxy:lts
    environment: {FRONT: ":8765", WORKER_1: "worker1:8765", WORKER_2: "worker2:8765"}
    volumes: ["./haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro"]
    ports: ["127.0.0.1:8765:8765"]
    depends_on: [worker1, worker2]
    restart: unless-stopped

volumes:
  calls: {}

# This project on a Temporal server and Postgres, with workers that scale.
#
#   for name in POSTGRES_PASSWORD TEMPORAL_DB_PASSWORD RETINUE_DB_PASSWORD WORKER_DB_PASSWORD RETINUE_KEY; do
#     echo "$name=$(openssl rand -hex 32)"
#   done > .env                                   # once: Postgres takes the passwords at its first start
#   docker compose up --detach --build --scale worker=3
#   docker compose exec worker retinue run report -i folder=samples -i question="What changed in 2023?"
#   docker compose run --rm migrate retinue token create NAME --role operator    # to sign in to the console
#
# The console is at http://127.0.0.1:8321 and Temporal Web at http://127.0.0.1:8233. Temporal has no
# authentication here, so every port stays on loopback. Needs Compose 2.23.1 or later.

x-retinue: &retinue
  build: .
  user: retinue
  init: true
  environment: &environment
    TEMPORAL_ADDRESS: temporal:7233
    RETINUE_DATABASE_URL: postgresql://retinue_worker:${WORKER_DB_PASSWORD:?see the top of docker-compose.yml}@postgres/retinue
    RETINUE_CONSOLE_URL: ${RETINUE_CONSOLE_URL:-http://127.0.0.1:8321}
    RETINUE_TEMPORAL_WEB: ${RETINUE_TEMPORAL_WEB:-http://127.0.0.1:8233}
    # Passed on if they are set. Add what your teams need.
    RETINUE_KEY:
    RETINUE_MODEL:
    ANTHROPIC_API_KEY:
    OPENAI_API_KEY:
    OPENAI_BASE_URL:
    OTEL_EXPORTER_OTLP_ENDPOINT:
    OTEL_EXPORTER_OTLP_HEADERS:

x-retinue-server: &retinue-server
  <<: *retinue
  restart: unless-stopped
  depends_on:
    migrate: {condition: service_completed_successfully}
    temporal-namespace: {condition: service_completed_successfully}

x-temporal-job: &temporal-job
  image: temporalio/admin-tools:1.31.2
  user: temporal
  restart: on-failure:10
  entrypoint: [sh, -euc]

x-health: &health
  interval: 5s
  timeout: 5s
  retries: 12
  start_period: 60s

services:
  postgres:
    image: postgres:18
    user: postgres
    restart: unless-stopped
    command: [postgres, -c, max_connections=400]
    shm_size: 256mb
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?see the top of docker-compose.yml}
      TEMPORAL_DB_PASSWORD: ${TEMPORAL_DB_PASSWORD:?see the top of docker-compose.yml}
      RETINUE_DB_PASSWORD: ${RETINUE_DB_PASSWORD:?see the top of docker-compose.yml}
      WORKER_DB_PASSWORD: ${WORKER_DB_PASSWORD:?see the top of docker-compose.yml}
    configs:
      - {source: databases, target: /docker-entrypoint-initdb.d/databases.sql}
    volumes: ["postgres:/var/lib/postgresql"]
    ports: ["127.0.0.1:5432:5432"]
    healthcheck:
      <<: *health
      # Over TCP, because the server that runs databases.sql answers on the socket too.
      test: [CMD, pg_isready, --quiet, --host=127.0.0.1]

  # Each command leaves a schema that is up to date as it is.
  temporal-schema:
    <<: *temporal-job
    depends_on:
      postgres: {condition: service_healthy}
    environment:
      SQL_PASSWORD: ${TEMPORAL_DB_PASSWORD:?see the top of docker-compose.yml}
    command:
      - |
        tool() { temporal-sql-tool --plugin postgres12 --endpoint postgres --port 5432 --user temporal "$$@"; }
        prepare() {
          tool --database "$$1" setup-schema --version 0.0
          tool --database "$$1" update-schema --schema-dir "/etc/temporal/schema/postgresql/v12/$$2/versioned"
        }
        prepare temporal temporal
        prepare temporal_visibility visibility

  temporal:
    image: temporalio/server:1.31.2
    user: temporal
    restart: unless-stopped
    depends_on:
      temporal-schema: {condition: service_completed_successfully}
    environment:
      DB: postgres12
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: ${TEMPORAL_DB_PASSWORD:?see the top of docker-compose.yml}
      BIND_ON_IP: 0.0.0.0
      NUM_HISTORY_SHARDS: 32  # cannot change after the first start
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/dynamic.yaml
      LOG_LEVEL: warn
    configs:
      - {source: temporal-dynamic, target: /etc/temporal/dynamic.yaml}
    ports: ["127.0.0.1:7233:7233"]
    healthcheck:
      <<: *health
      test: [CMD, nc, -z, 127.0.0.1, "7233"]

  temporal-namespace:
    <<: *temporal-job
    depends_on:
      temporal: {condition: service_healthy}
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    # The port opens before the server can answer.
    command:
      - |
        for _ in $$(seq 60); do
          temporal operator namespace describe --namespace "$$0" && exit
          temporal operator namespace create --namespace "$$0" --retention 720h || sleep 2
        done
        exit 1
      - default

  temporal-web:
    image: temporalio/ui:2.52.1
    user: temporal
    restart: unless-stopped
    depends_on:
      temporal-namespace: {condition: service_completed_successfully}
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_CSRF_COOKIE_INSECURE: "true"  # it is served over plain HTTP
    ports: ["127.0.0.1:8233:8080"]
    healthcheck:
      <<: *health
      test: [CMD, wget, -qO, /dev/null, "http://127.0.0.1:8080/healthz"]

  # The only service that owns the tables. Run `token`, `archive` and `forget` through it.
  migrate:
    <<: *retinue
    command: [retinue, migrate, --grant, retinue_worker]
    environment:
      <<: *environment
      RETINUE_DATABASE_URL: postgresql://retinue:${RETINUE_DB_PASSWORD:?see the top of docker-compose.yml}@postgres/retinue
    volumes: ["archive:/home/retinue/embedded/archive"]
    depends_on:
      postgres: {condition: service_healthy}

  worker:
    <<: *retinue-server
    command: [retinue, worker, --health-port, "8000", --log-json]
    stop_grace_period: 60s
    volumes: ["cache:/home/retinue/.cache"]  # the `local` model, fetched once for all workers
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health')"]

  console:
    <<: *retinue-server
    command: [retinue, console, --host, 0.0.0.0, --port, "8321"]
    ports: ["127.0.0.1:8321:8321"]
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8321/health')"]

configs:
  # Temporal's history is a second witness to the record only if neither side can open the other's database.
  databases:
    content: |
      \getenv temporal_password TEMPORAL_DB_PASSWORD
      \getenv retinue_password RETINUE_DB_PASSWORD
      \getenv worker_password WORKER_DB_PASSWORD
      CREATE ROLE temporal LOGIN PASSWORD :'temporal_password';
      CREATE ROLE retinue LOGIN PASSWORD :'retinue_password';
      CREATE ROLE retinue_worker LOGIN PASSWORD :'worker_password';
      CREATE DATABASE temporal OWNER temporal;
      CREATE DATABASE temporal_visibility OWNER temporal;
      CREATE DATABASE retinue OWNER retinue;
      REVOKE ALL ON DATABASE temporal, temporal_visibility, retinue FROM PUBLIC;
  # The server does not start without this file.
  temporal-dynamic:
    content: "{}"

volumes:
  postgres:
  cache:
  archive:

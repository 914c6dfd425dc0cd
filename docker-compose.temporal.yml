# The service with Temporal on PostgreSQL, for one person on one machine. See docs/how-to/deploying.md.
#
#   export LOCAL_TOKEN=$(openssl rand -hex 32)
#   docker compose -f docker-compose.temporal.yml up --build
name: autonomous-agents

x-image: &image
  build: .
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-settings: &settings
  AUTH_MODE: local
  LOCAL_TOKEN: ${LOCAL_TOKEN:?set it to at least 32 random characters}
  LOCAL_IN_CONTAINER: "true"
  MONGODB_URI: mongodb://mongodb:27017
  MONGODB_DATABASE: autonomous
  TEMPORAL_ADDRESS: temporal:7233
  TEMPORAL_UI_URL: http://127.0.0.1:8233
  PUBLIC_URL: http://127.0.0.1:8002
  DYNAMIC_AGENTS_URL: ${DYNAMIC_AGENTS_URL:-http://demo-agent:8001}
  DEMO_AGENT: ${DEMO_AGENT:-true}
  AGENTS_FILE: /etc/autonomous-agents/agents.yaml
  CREDENTIAL_KEY_FILE: /var/lib/autonomous-agents/key

x-service: &service
  <<: *image
  restart: unless-stopped
  # For any setting that this file does not make, and the keys that the agents file names.
  env_file: [{path: .env, required: false}]
  volumes: ["key:/var/lib/autonomous-agents:ro"]
  configs: [{source: agents, target: /etc/autonomous-agents/agents.yaml}]
  depends_on:
    key: {condition: service_completed_successfully}
    mongodb: {condition: service_healthy}
    temporal-namespace: {condition: service_completed_successfully}
    demo-agent: {condition: service_started}
  healthcheck:
    test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8002/ready')"]
    interval: 10s
    start_period: 30s

services:
  api:
    <<: *service
    command: [api]
    environment: {<<: *settings, HOST: 0.0.0.0, PORT: "8002"}
    ports: ["127.0.0.1:8002:8002"]
    # It exits at once, unless it holds deliveries that MongoDB has yet to take.
    stop_grace_period: 360s

  worker:
    <<: *service
    command: [worker]
    environment: {<<: *settings, HOST: 0.0.0.0, METRICS_PORT: "8002", WORKER_DRAIN_SECONDS: "3600"}
    # It exits at once, unless it has attempts to finish.
    stop_grace_period: 3630s

  demo-agent:
    <<: *image
    restart: unless-stopped
    entrypoint: [uvicorn, --factory, "app.dev.demo_agent:create_demo_agent", --host, 0.0.0.0, --port, "8001"]

  # Makes the key that encrypts webhook secrets, unless the volume has one.
  key:
    <<: *image
    entrypoint:
      - python
      - -c
      - |
        from pathlib import Path
        from app.kit.secrets.keys import create_key_file
        create_key_file(Path("/var/lib/autonomous-agents/key"))
    volumes: ["key:/var/lib/autonomous-agents"]

  mongodb:
    image: mongo:8.0
    restart: unless-stopped
    command: [--quiet]
    volumes: ["mongodb:/data/db"]
    healthcheck:
      test: [CMD, mongosh, --quiet, --eval, "db.runCommand({ping: 1})"]
      interval: 10s
      start_period: 60s

  postgresql:
    image: postgres:16
    restart: unless-stopped
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: &postgres-password ${POSTGRES_PASSWORD:-temporal}
    volumes: ["postgresql:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, because the server that initialises the data folder answers on the socket and then stops.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, temporal]
      interval: 5s
      start_period: 60s

  temporal-schema:
    image: &temporal-tools temporalio/admin-tools:1.31.0
    depends_on:
      postgresql: {condition: service_healthy}
    environment:
      SQL_PASSWORD: *postgres-password
    entrypoint:
      - /bin/sh
      - -euc
      - |
        sql() { temporal-sql-tool --plugin postgres12 --ep postgresql -p 5432 -u temporal --db "$$@"; }
        migrate() {
          sql "$$1" create
          sql "$$1" setup-schema -v 0.0
          sql "$$1" update-schema -d "/etc/temporal/schema/postgresql/v12/$$2/versioned"
        }
        migrate temporal temporal
        migrate temporal_visibility visibility

  temporal:
    image: temporalio/server:1.31.0
    restart: unless-stopped
    depends_on:
      temporal-schema: {condition: service_completed_successfully}
    environment:
      DB: postgres12
      POSTGRES_SEEDS: postgresql
      POSTGRES_USER: temporal
      POSTGRES_PWD: *postgres-password
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/dynamic.yaml
    configs: [{source: temporal-dynamic, target: /etc/temporal/dynamic.yaml}]
    ports: ["127.0.0.1:7233:7233"]

  # Ends when Temporal answers and has the namespace.
  temporal-namespace:
    image: *temporal-tools
    depends_on: [temporal]
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    entrypoint:
      - /bin/sh
      - -euc
      - |
        for attempt in $$(seq 60); do
          temporal workflow count --namespace default && exit
          temporal operator namespace create --namespace default || true
          sleep 2
        done
        exit 1

  temporal-ui:
    image: temporalio/ui:2.49.1
    restart: unless-stopped
    depends_on: [temporal]
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    ports: ["127.0.0.1:8233:8080"]

configs:
  agents:
    file: ${AGENTS_FILE:-app/dev/demo_agents.yaml}
  temporal-dynamic:
    content: |
      worker.schedulerNamespaceStartWorkflowRPS:
        - value: 500
      worker.perNamespaceWorkerOptions:
        - value: {MaxConcurrentWorkflowTaskPollers: 8}

volumes:
  key:
  mongodb:
  postgresql:

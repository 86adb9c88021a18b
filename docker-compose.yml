# scripts/compose-env && docker compose up --build --scale worker=3

x-foldwise: &foldwise
  build:
    context: .
    args:
      # Pretrained models need postgres,embeddings.
      EXTRAS: ${EXTRAS:-postgres}
  init: true
  restart: unless-stopped
  # Ray's object store lives here.
  shm_size: 4gb

x-ray: &ray
  FOLDWISE_RAY_ADDRESS: ray-head:6379
  RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?run scripts/compose-env}

x-health: &health
  interval: 5s
  timeout: 5s
  retries: 6
  start_period: 90s

services:
  api:
    <<: *foldwise
    command: [foldwise, serve, --host, 0.0.0.0]
    environment:
      <<: *ray
      FOLDWISE_TOKENS: ${FOLDWISE_TOKENS:?run scripts/compose-env}
      FOLDWISE_DATABASE_URL: postgresql://foldwise:${POSTGRES_PASSWORD:?run scripts/compose-env}@postgres/foldwise
      # MLflow runs inside this service, at /mlflow, so that it has the same login and no port.
      FOLDWISE_MLFLOW_DATABASE_URL: postgresql://foldwise:${POSTGRES_PASSWORD:?run scripts/compose-env}@postgres/mlflow
      FOLDWISE_DASHBOARD_LINK: http://127.0.0.1:8265
      FOLDWISE_TEXT_MODELS: ${FOLDWISE_TEXT_MODELS:-}
      FOLDWISE_IMAGE_MODELS: ${FOLDWISE_IMAGE_MODELS:-}
      # In the volume, so that a new container does not download them again.
      HF_HOME: /data/huggingface
    ports: ["127.0.0.1:8000:8000"]
    volumes: [home:/data, artifacts:/data/mlflow]
    depends_on:
      postgres: {condition: service_healthy}
      ray-head: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/health')"]

  ray-head:
    <<: *foldwise
    command: [foldwise, worker, --head, --cpus, "0"]
    environment: *ray
    ports: ["127.0.0.1:8265:8265"]
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import socket; socket.create_connection(('ray-head', 8265))"]

  worker:
    <<: *foldwise
    command: [foldwise, worker]
    environment:
      <<: *ray
      # Replicas share the host's cores and memory, so each offers only its part.
      FOLDWISE_CPUS: ${WORKER_CPUS:-2}
      FOLDWISE_MEMORY: ${WORKER_MEMORY:-4GiB}
    depends_on:
      ray-head: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import psutil; assert 'raylet' in [p.name() for p in psutil.process_iter()]"]

  postgres:
    image: postgres:17
    user: postgres
    restart: unless-stopped
    environment:
      POSTGRES_USER: foldwise
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run scripts/compose-env}
    configs:
      - {source: databases, target: /docker-entrypoint-initdb.d/databases.sql}
    volumes: [database:/var/lib/postgresql/data]
    healthcheck:
      <<: *health
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, foldwise]

configs:
  databases:
    content: CREATE DATABASE mlflow;

volumes:
  home:
  artifacts:
  database:

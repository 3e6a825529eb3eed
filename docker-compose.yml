# The production stack on one machine. It needs four secrets in `.env`: see docs/deployment.md.
name: potstill

x-s3-key: &s3-key
  AWS_ACCESS_KEY_ID: potstill
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?set it in .env}

x-settings: &settings
  <<: *s3-key
  AWS_ENDPOINT_URL: http://seaweedfs:8333
  POTSTILL_DATABASE_URL: postgresql://potstill:${POSTGRES_PASSWORD:?set it in .env}@postgres:5432/potstill
  POTSTILL_BROKER_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0
  POTSTILL_STORAGE_URL: s3://potstill

x-potstill: &potstill
  image: potstill-api
  pull_policy: build
  build: {context: ., args: {EXTRA: api}}
  environment: *settings
  # Any other POTSTILL_* setting goes here.
  env_file: [{path: potstill.env, required: false}]
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  depends_on:
    migrate: {condition: service_completed_successfully}
    bucket: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-worker: &worker
  <<: *potstill
  image: potstill-worker
  build: {context: ., args: {EXTRA: worker}}
  stop_grace_period: 30s
  healthcheck:
    test: [CMD, potstill, worker, --check]
    interval: 60s
    start_period: 120s
    start_interval: 5s

services:
  migrate:
    <<: *potstill
    image: potstill-migrate
    command: [migrate]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  api:
    <<: *potstill
    command: [api, --host, 0.0.0.0, --port, "8000"]
    environment:
      <<: *settings
      POTSTILL_BOOTSTRAP_KEY: ${POTSTILL_BOOTSTRAP_KEY:?set it in .env}
    ports: ["${POTSTILL_PUBLISH:-127.0.0.1:8000}:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 10s
      start_period: 30s

  worker:
    <<: *worker
    command: [worker, --device, cpu]
    volumes: ["worker:/data"]

  gpu-worker:
    <<: *worker
    image: potstill-gpu-worker
    profiles: [gpu]
    command: [worker, --device, cuda]
    volumes: ["gpu-worker:/data"]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

  postgres:
    image: postgres:17
    user: postgres
    environment:
      POSTGRES_USER: potstill
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    restart: unless-stopped
    healthcheck:
      # Over TCP, which the temporary server of a first start does not listen on.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, potstill]
      interval: 5s
      start_period: 60s

  redis:
    image: redis:7
    user: redis
    # Nothing is saved: a message only wakes a worker, and lost ones are sent again.
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?set it in .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    restart: unless-stopped
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s

  seaweedfs:
    image: &seaweedfs chrislusf/seaweedfs:4.44
    # Only S3 asks for a key, so the other ports stay on the container's loopback.
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -master.telemetry=false
      - -master.volumePreallocate=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=0
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port.iceberg=0
    environment: *s3-key
    volumes: ["seaweedfs:/data"]
    restart: unless-stopped
    stop_grace_period: 30s
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]
      interval: 5s
      start_period: 60s

  bucket:
    image: *seaweedfs
    user: nobody
    network_mode: service:seaweedfs
    entrypoint: [sh, -c]
    command:
      - >-
        echo s3.bucket.list | weed shell -master=127.0.0.1:9333 | grep -qw potstill ||
        echo s3.bucket.create -name potstill | weed shell -master=127.0.0.1:9333
    depends_on:
      seaweedfs: {condition: service_healthy}

volumes:
  postgres:
  seaweedfs:
  worker:
  gpu-worker:

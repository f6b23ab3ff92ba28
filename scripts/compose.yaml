# A whole cluster on one host. docs/cluster.md says how to start it.
name: npuscope

x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: npuscope
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?set it to a secret, such as the output of openssl rand -hex 24}

x-npuscope: &npuscope
  build: ..
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  networks: [backend]
  depends_on:
    database: { condition: service_healthy }
    store: { condition: service_healthy }
  environment: &settings
    <<: *s3-keys
    AWS_ENDPOINT_URL: http://store:8333
    NPUSCOPE_STORE_URL: s3://npuscope
    NPUSCOPE_DATABASE_URL: postgresql://npuscope@database/npuscope
    PGPASSWORD: &database-password ${POSTGRES_PASSWORD:?set it to a secret, such as the output of openssl rand -hex 24}

services:
  api:
    <<: *npuscope
    command: [serve]
    networks: [backend, default]
    ports: ["${NPUSCOPE_PUBLISH:-127.0.0.1:8000}:8000"]
    environment:
      <<: *settings
      # If this is empty a token is generated, and the log shows the sign-in link.
      NPUSCOPE_TOKEN: ${NPUSCOPE_TOKEN:-}
      NPUSCOPE_READ_TOKEN: ${NPUSCOPE_READ_TOKEN:-}

  worker:
    <<: *npuscope
    command: [worker]
    healthcheck: { disable: true } # the image's check is a server's
    deploy: { replicas: 2 }

  database:
    image: postgres:15
    restart: unless-stopped
    networks: [backend]
    volumes: ["database:/var/lib/postgresql/data"]
    environment:
      POSTGRES_USER: npuscope
      POSTGRES_PASSWORD: *database-password
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=npuscope]
      interval: 5s
      retries: 24

  store:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    networks: [backend]
    volumes: ["store:/data"]
    environment: *s3-keys
    # The master, volume and filer servers ask for no keys, so they stay on the container's own loopback.
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -master.peers=none
      - -master.telemetry=false
      - -master.volumePreallocate=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=0
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port.iceberg=0
    healthcheck:
      # This also makes the bucket.
      test:
        - CMD-SHELL
        - >-
          wget -q -O /dev/null http://127.0.0.1:8333/healthz &&
          { echo s3.bucket.list | weed shell | grep -qw npuscope || echo s3.bucket.create -name npuscope | weed shell; }
      interval: 10s
      retries: 12

networks:
  backend: { internal: true }

volumes:
  database:
  store:

# Put POSTGRES_PASSWORD (letters and digits) and LABD_TOKEN in a file named .env. See docs/deployment.md.
name: labd

x-daemon: &daemon
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 20s # To leave the light in its safe state.
  environment:
    LABD_DATABASE: postgresql://labd:${POSTGRES_PASSWORD:?put it in .env}@postgres/labd
    LABD_TOKEN: ${LABD_TOKEN:?put it in .env}
  depends_on:
    postgres:
      condition: service_healthy

services:
  labd:
    <<: *daemon
    ports: ["127.0.0.1:8420:8420"]
    volumes:
      - ./rig:/rig # labd.toml, tradfri.json and the data folder
    devices:
      - ${LABD_CAMERA:-/dev/video0}:/dev/video0:rw
      - ${LABD_SENSOR:-/dev/ttyACM0}:/dev/ttyACM0:rw
    # Clear text, since the port is published on loopback only.
    command: [labd, serve, --host, 0.0.0.0, --no-tls]
    healthcheck: &cleartext-healthcheck
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8420/healthz')"]

  bench:
    <<: *daemon
    profiles: [bench]
    ports: ["127.0.0.1:8421:8420"]
    volumes: ["bench:/rig"]
    # One container, since the virtual devices live on its loopback address and its ptys.
    command:
      - sh
      - -c
      - |
        rm -f virtual/labd.toml
        labd sim virtual &
        until [ -e virtual/labd.toml ]; do kill -0 $$! || exit; sleep 1; done
        exec labd serve --config virtual/labd.toml --host 0.0.0.0 --no-tls
    healthcheck: *cleartext-healthcheck

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: labd
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put it in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=labd]
      interval: 5s

volumes:
  bench:
  postgres:

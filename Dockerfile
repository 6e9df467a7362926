FROM python:3.14-slim AS build
RUN apt-get update && apt-get install --yes --no-install-recommends autoconf automake gcc libc6-dev make
RUN python -m venv /opt/labd
# This installs torch's CUDA build, several GB. For a PC with no GPU, pass PyTorch's own CPU index here.
ARG PIP_EXTRA_INDEX_URL
COPY pyproject.toml README.md LICENSE /source/
COPY labd /source/labd
COPY drivers /source/drivers
COPY migrations /source/migrations
RUN /opt/labd/bin/pip install --no-cache-dir '/source[tradfri,zigbee2mqtt,s3,dask]'

FROM python:3.14-slim
RUN apt-get update && apt-get install --yes --no-install-recommends libgl1 libglib2.0-0 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 --groups video,dialout labd \
    && install --directory --owner labd /rig
COPY --from=build /opt/labd /opt/labd
ENV PATH=/opt/labd/bin:$PATH
USER labd
WORKDIR /rig
EXPOSE 8420
# The check sends no token, and stays inside the container.
HEALTHCHECK CMD ["python", "-c", "import httpx; httpx.get('https://127.0.0.1:8420/healthz', verify=False, trust_env=False).raise_for_status()"]
CMD ["labd", "serve", "--host", "0.0.0.0"]

# One recipe, two images: EXTRA=api has no PyTorch, and EXTRA=worker runs on a CPU or a GPU.
FROM python:3.14-slim AS build
ARG EXTRA=server
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/root/.cache/pip \
    python -m venv /opt/potstill \
    && /opt/potstill/bin/pip install --constraint constraints.txt ".[${EXTRA}]"

FROM python:3.14-slim
RUN useradd --uid 10001 potstill && install -d -o potstill -m 700 /data
COPY --from=build /opt/potstill /opt/potstill
ENV PATH=/opt/potstill/bin:$PATH POTSTILL_DATA_DIR=/data
USER 10001
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["potstill"]
CMD ["serve", "--host", "0.0.0.0"]

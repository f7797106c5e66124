ARG BASE=python:3.15-slim-trixie
FROM ${BASE}
WORKDIR /app
COPY softmax.py .
RUN chown -R nobody /app

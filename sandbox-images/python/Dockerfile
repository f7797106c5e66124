# A small image with bash and Python, for the demo.
ARG BASE=python:3.15-slim-trixie
FROM ${BASE}
RUN command -v python || ln -s "$(command -v python3)" /usr/local/bin/python
WORKDIR /workspace

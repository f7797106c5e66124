ARG BASE=python:3.15-slim-trixie
FROM ${BASE}
COPY models.json start.sh /srv/
WORKDIR /app
ENTRYPOINT ["bash", "/srv/start.sh"]

# The orchestrator's image. In a checkout:
#   npm pack && docker build -f examples/kubernetes/Dockerfile -t REGISTRY/proctor:0.2.0 .
FROM node:26-bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends git ca-certificates && rm -rf /var/lib/apt/lists/*
COPY proctor-*.tgz /tmp/
RUN npm install --global --ignore-scripts /tmp/proctor-*.tgz && ln -s "$(npm root --global)/proctor" /opt/proctor
USER 1000
ENTRYPOINT ["proctor"]

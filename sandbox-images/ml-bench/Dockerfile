# One ML-Bench repository's packages, in three layers: system, FRAMEWORK and RECIPE (see recipes.yaml).
# An ARG is declared just before its first use, so that images share the layers above it.
ARG BASE=python:3.12-slim-bookworm
FROM ${BASE}

COPY install_micromamba.py /tmp/
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        ca-certificates curl g++ git libgl1 libglib2.0-0 libgomp1 libmagic1 make procps unzip wget zip \
        $(python3 -m pip --version >/dev/null 2>&1 || echo python3-pip) \
    && python3 -m pip install --no-cache-dir --no-compile --target /tmp/installers py-rattler==0.30.2 uv==0.14.1 \
    && PYTHONPATH=/tmp/installers python3 /tmp/install_micromamba.py 2.9.0 /tmp/installers/prefix \
    && cp /tmp/installers/bin/uv /tmp/installers/prefix/bin/micromamba /usr/local/bin/ \
    && rm -rf /tmp/* /var/lib/apt/lists/* /root/.cache
COPY install-layer.sh /usr/local/libexec/
ENV CONDA_PREFIX=/opt/environment PATH=/opt/environment/bin:${PATH} MPLBACKEND=Agg
WORKDIR /workspace

ARG VARIANT=cpu
ARG FRAMEWORK
COPY locks/${FRAMEWORK}.txt locks/${FRAMEWORK}.${VARIANT}.tx[t] /tmp/locks/
RUN bash /usr/local/libexec/install-layer.sh /tmp/locks

ARG RECIPE
COPY locks/${RECIPE}.txt locks/${RECIPE}.${VARIANT}.tx[t] /tmp/locks/
RUN bash /usr/local/libexec/install-layer.sh /tmp/locks

# Python packages otherwise use CA bundles of their own, to which Proctor cannot add its download cache's certificate.
ENV SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt REQUESTS_CA_BUNDLE=/etc/ssl/certs/ca-certificates.crt

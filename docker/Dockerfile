# Build from the root of the checkout: docker build -f docker/Dockerfile .
ARG BASE=debian:12-slim
FROM ${BASE}

COPY docker/provision.sh pyproject.toml constraints.txt /provision/
RUN /provision/provision.sh

CMD ["/opt/smedic/docker/boot.sh"]

# Any image with Python 3.11 or later and its venv module.
ARG BASE_IMAGE=python:3.11-slim

FROM ${BASE_IMAGE} AS build
RUN python3 -m venv /opt/ab-exporter
ENV PATH=/opt/ab-exporter/bin:$PATH PIP_NO_CACHE_DIR=1
WORKDIR /src
COPY requirements-image.txt ./
RUN pip install --no-deps --only-binary :all: --requirement requirements-image.txt
COPY pyproject.toml README.md ./
COPY exporter exporter
RUN pip install --no-deps . && pip check && pip uninstall --yes pip setuptools

FROM ${BASE_IMAGE}
COPY --from=build /opt/ab-exporter /opt/ab-exporter
RUN install -d -o 10001 -g 10001 /var/lib/ab-exporter
ENV PATH=/opt/ab-exporter/bin:$PATH \
    AB_EXPORTER_LISTEN=0.0.0.0:19464 \
    AB_EXPORTER_DATA_DIR=/var/lib/ab-exporter
# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
EXPOSE 19464
ENTRYPOINT ["ab-exporter"]
CMD ["serve"]

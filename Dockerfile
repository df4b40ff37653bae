# See docs/operating/deploying.md. App Engine builds this file without BuildKit, so it uses none of its syntax.
ARG BASE=python:3.12-slim

FROM ${BASE} AS build
COPY pyproject.toml constraints.txt README.md LICENSE /source/
COPY bot /source/bot
COPY rules /source/rules
RUN python3 -m venv /opt/pullwright \
    && /opt/pullwright/bin/pip install --no-cache-dir --constraint /source/constraints.txt '/source[convert,postgres,storage]' \
    && /opt/pullwright/bin/pip uninstall --yes pip

FROM ${BASE}
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates git openssh-client \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 --user-group pullwright \
    && install -d -m 700 -o 1000 -g 1000 /var/lib/pullwright
COPY --from=build /opt/pullwright /opt/pullwright
COPY --chown=1000:1000 deploy/server /etc/pullwright

# A number, since Kubernetes cannot tell from a name that it is not root.
USER 1000:1000
ENV PATH=/opt/pullwright/bin:$PATH \
    PULLWRIGHT_DATA_DIR=/var/lib/pullwright \
    PULLWRIGHT_CONFIG=/etc/pullwright/server.yaml
EXPOSE 8080
CMD ["pullwright", "serve", "--host", "0.0.0.0"]

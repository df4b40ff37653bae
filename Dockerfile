FROM python:3.12-slim

RUN apt-get update \
    && apt-get install -y --no-install-recommends git openssh-client \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 pullwright

COPY pyproject.toml constraints.txt README.md LICENSE /source/
COPY bot /source/bot
COPY rules /source/rules
RUN pip install --no-cache-dir --constraint /source/constraints.txt '/source[postgres]'

USER pullwright
ENV PULLWRIGHT_DATA_DIR=/home/pullwright/data
CMD ["pullwright", "serve", "--host", "0.0.0.0"]

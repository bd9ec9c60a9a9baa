# One image for the server and the sites. From the repository's root:
#   docker build -t flsuite -f docker/Dockerfile .
# The base is any Debian or Ubuntu image with Python 3.11 to 3.13 and pip.
ARG BASE_IMAGE=python:3.11-slim-bookworm

# A stage of its own, so that only a change of the dependencies installs them again.
FROM ${BASE_IMAGE} AS requirements
COPY pyproject.toml /
RUN python -c "import tomllib; project = tomllib.load(open('/pyproject.toml', 'rb'))['project']; \
print(*project['dependencies'], sep='\n')" > /requirements.txt

FROM ${BASE_IMAGE}
RUN apt-get update && apt-get install -y --no-install-recommends nginx-light \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 49999 --no-create-home --home-dir /tmp flsuite
COPY --from=requirements /requirements.txt /tmp/
RUN pip install --no-cache-dir --requirement /tmp/requirements.txt
COPY . /tmp/source
RUN pip install --no-cache-dir --no-deps /tmp/source && rm -rf /tmp/source

USER 49999
ENV HOME=/tmp USER=flsuite OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
CMD ["flsuite", "--help"]

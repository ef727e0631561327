# NOT BUILT OR TESTED by the project: its machines have no container engine.
#
#   docker build -f deploy/Dockerfile -t streamguard .
#   docker run -e STREAMGUARD_TOKEN -p 8765:8765 -v calls:/home/streamguard/.local/share streamguard
FROM python:3.14-slim
COPY pyproject.toml constraints.txt README.md LICENSE /source/
COPY kernels /source/kernels
COPY streamguard /source/streamguard
COPY training /source/training
RUN pip install --no-cache-dir --constraint /source/constraints.txt "/source[postgres]" \
    && useradd --create-home streamguard
USER streamguard
RUN mkdir -p /home/streamguard/.local/share
# Compile the kernels now, so that a new container is ready sooner.
RUN python -c "import streamguard; streamguard.load()"
EXPOSE 8765
ENTRYPOINT ["streamguard", "serve"]
CMD ["--websocket", "0.0.0.0:8765", "--json"]

FROM python:3.11-slim

# For GPUs, pass the index of a CUDA build, such as .../whl/cu130.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip install --no-cache-dir --index-url "$TORCH_INDEX" "torch>=2.13,<2.14"

COPY pyproject.toml README.md /source/
COPY src /source/src
COPY search_spaces /source/search_spaces
COPY service /source/service
COPY trainers /source/trainers
ARG EXTRAS=postgres
RUN pip install --no-cache-dir "/source[$EXTRAS]" && rm -r /source

RUN useradd --create-home --uid 1000 foldwise && install -d -o foldwise -m 700 /data /data/mlflow
USER foldwise
WORKDIR /data
ENV FOLDWISE_HOME=/data
CMD ["foldwise", "serve", "--host", "0.0.0.0"]

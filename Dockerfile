# Retinue and this project's teams, for the worker, the console and migrations.

FROM python:3.11-slim AS build
WORKDIR /source
COPY constraints.txt pyproject.toml ./
RUN pip install --no-cache-dir -c constraints.txt uv && python -m venv --without-pip /opt/retinue
ENV VIRTUAL_ENV=/opt/retinue UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1
# The libraries first, so that an edited team does not install them again.
RUN uv pip install -c constraints.txt -r pyproject.toml
COPY . .
RUN uv pip install --no-deps .

FROM python:3.11-slim
# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --create-home --uid 10001 retinue && cd /home/retinue \
    && install -d -o retinue -g retinue .cache embedded embedded/archive
COPY --from=build /opt/retinue /opt/retinue
COPY --chown=retinue . /project
ENV PATH=/opt/retinue/bin:$PATH RETINUE_HOME=/home/retinue/embedded PYTHONUNBUFFERED=1
WORKDIR /project
USER retinue
CMD ["retinue", "worker"]

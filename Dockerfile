FROM python:3.11-slim-bookworm AS build
WORKDIR /src
COPY . .
RUN python -m venv /opt/venv \
    && /opt/venv/bin/pip install --no-cache-dir --constraint constraints.txt '.[azure,bedrock,gemini,tracing]'

FROM python:3.11-slim-bookworm
# The folder is for CREDENTIAL_KEY_FILE: a volume that is mounted there takes on its owner.
RUN useradd --uid 1001 --user-group --no-create-home --shell /usr/sbin/nologin autonomous \
    && install --directory --owner 1001 --group 1001 --mode 700 /var/lib/autonomous-agents
COPY --from=build /opt/venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH PYTHONUNBUFFERED=1
USER 1001:1001
EXPOSE 8002
ENTRYPOINT ["autonomous"]
CMD ["api"]

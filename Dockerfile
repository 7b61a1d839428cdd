FROM python:3.11-slim-bookworm AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY services services
RUN python -m venv /opt/keystate \
    && /opt/keystate/bin/pip install --no-cache-dir --constraint constraints.txt '.[cluster,apprise]'

FROM python:3.11-slim-bookworm
COPY --from=build /opt/keystate /opt/keystate
RUN useradd --create-home --uid 10001 keystate && install -d -o keystate /data
USER 10001
WORKDIR /home/keystate
ENV PATH=/opt/keystate/bin:$PATH PYTHONUNBUFFERED=1
EXPOSE 8470
ENTRYPOINT ["keystate"]
CMD ["--help"]

ARG BASE=python:3.12-slim

FROM $BASE AS build
WORKDIR /src
COPY scripts/locks/cluster.txt .
RUN python -m venv /opt/npuscope && /opt/npuscope/bin/pip install --no-cache-dir --no-deps -r cluster.txt
COPY pyproject.toml README.md LICENSE ./
COPY app app
RUN /opt/npuscope/bin/pip install --no-cache-dir --no-deps .
# Compile the loops now, so that no start waits for that.
RUN NUMBA_CACHE_DIR=/opt/npuscope /opt/npuscope/bin/python -c "import npuscope.jobs.compiled_loops"

FROM $BASE
RUN useradd --uid 10001 --create-home npuscope && install -d -o npuscope -g npuscope -m 700 /data
COPY --from=build /opt/npuscope /opt/npuscope
ENV PATH=/opt/npuscope/bin:$PATH NPUSCOPE_HOST=0.0.0.0 NPUSCOPE_PORT=8000 NPUSCOPE_DATA_DIR=/data
ENV NUMBA_CACHE_DIR=/opt/npuscope
USER 10001
VOLUME /data
EXPOSE 8000
HEALTHCHECK --start-period=30s CMD ["python", "-c", "import http.client as h, os, sys; c = h.HTTPConnection('127.0.0.1', int(os.environ['NPUSCOPE_PORT']), timeout=5); c.request('GET', '/healthz'); sys.exit(c.getresponse().status != 200)"]
ENTRYPOINT ["npuscope"]
CMD ["serve"]

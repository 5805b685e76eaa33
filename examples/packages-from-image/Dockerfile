ARG BASE
FROM ${BASE}
ARG VERSION
ARG SUITE
# Stands in for a real build.
RUN mkdir -p /out/debs && echo "${VERSION}" >"/out/debs/scheduler_${VERSION}_${SUITE}.deb" \
    && tar -czf /out/source.tar.gz -C /out debs

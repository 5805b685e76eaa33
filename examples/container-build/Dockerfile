ARG BASE
FROM ${BASE}
ARG CUDA
ARG EXTRA
RUN mkdir -p /etc && echo "CUDA ${CUDA} ${EXTRA}" >/etc/toolkit

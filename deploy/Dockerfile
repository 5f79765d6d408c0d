# From the repository's root: docker build -f deploy/Dockerfile -t ringfault .
# This file has never been built. It has no MPI: the pods of a job talk over TCP and NCCL.
ARG CUDA=12.6.3

FROM nvidia/cuda:${CUDA}-devel-ubuntu24.04 AS build
WORKDIR /src
COPY scripts/install-packages scripts/
RUN scripts/install-packages build
COPY . .
RUN make bundle CMAKE_FLAGS=-DRINGFAULT_TESTS=OFF

FROM mambaorg/micromamba:2 AS kubectl
# Within one minor version of the cluster's.
ARG KUBERNETES=1.34
RUN micromamba create --yes --prefix /tmp/tools --override-channels --channel conda-forge \
    kubernetes-client=${KUBERNETES}

# It brings NCCL and cuBLAS.
FROM nvidia/cuda:${CUDA}-runtime-ubuntu24.04
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends ca-certificates curl tzdata \
    && rm -rf /var/lib/apt/lists/*
COPY --from=kubectl /tmp/tools/bin/kubectl /usr/local/bin/
COPY --from=build /src/build/bundle /opt/ringfault
RUN ln -s /opt/ringfault/ringfault /usr/local/bin/ringfault
USER 10001
ENTRYPOINT ["ringfault"]
CMD ["--help"]

# From the top of a checkout: docker build -f packaging/container/Dockerfile -t dlock:1.0.0 .
FROM gcc:16 AS toolchain
RUN apt-get update && apt-get install -y --no-install-recommends pipx && \
    pipx install --global 'cmake>=4.4'

FROM toolchain AS build
RUN apt-get update && apt-get install -y --no-install-recommends \
    ca-certificates make pkg-config protobuf-c-compiler libbsd-dev libhiredis-dev \
    libjansson-dev libnng-dev libprotobuf-c-dev libssl-dev libuv1-dev libzookeeper-mt-dev uthash-dev
WORKDIR /source
COPY . .
RUN cmake -B build -DCMAKE_BUILD_TYPE=Release && cmake --build build -j "$(nproc)"
RUN packaging/container/gather.sh build /image

FROM scratch
COPY --from=build /image /
COPY --from=build --chown=65532:65532 /image/run /run
ENV PATH=/usr/local/bin
USER 65532:65532
ENTRYPOINT ["dlock"]
CMD ["agent"]

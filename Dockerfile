ARG BASE=debian:bookworm-slim

FROM ${BASE} AS build
WORKDIR /source
COPY scripts/install-packages scripts/
RUN scripts/install-packages build
COPY . .
RUN cmake -S . -B build -G Ninja -DCMAKE_BUILD_TYPE=Release \
 && cmake --build build --target culvert --parallel "$(nproc)" \
 && strip build/culvert

FROM ${BASE}
RUN apt-get update -qq \
 && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
      ca-certificates libc-ares2 libfmt9 liblua5.4-0 libre2-9 libsimdjson14 libspdlog1.10 libsqlite3-0 libssl3 \
      libsystemd0 libxxhash0 libyaml-cpp0.7 zlib1g \
 && apt-get clean \
 && rm -rf /var/lib/apt/lists/* \
 && install -d -m 0700 -o 65532 -g 65532 /var/lib/culvert
COPY --from=build /source/build/culvert /usr/bin/culvert
COPY docker/demo.yaml /etc/culvert/culvert.yaml

# By number, so that Kubernetes can tell that it is not root.
USER 65532:65532
RUN ["culvert", "check"]
EXPOSE 9000
HEALTHCHECK --interval=10s --timeout=5s CMD ["culvert", "health"]
ENTRYPOINT ["culvert"]
CMD ["run"]

# For Debian 13: docker build --build-arg BASE=debian:trixie-slim .
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS build
WORKDIR /source
COPY scripts/install-packages scripts/
RUN scripts/install-packages build
COPY . .
RUN cmake -S . -B build -G Ninja -DCMAKE_BUILD_TYPE=Release \
 && cmake --build build --target culvert --parallel "$(nproc)" \
 && strip build/culvert
# The packages of its libraries, whose names differ between releases.
RUN readelf --dynamic build/culvert | sed -n 's|.*(NEEDED).*\[\(.*\)\]|*/\1|p' \
  | xargs dpkg-query --search | cut -d: -f1 | sort -u >libraries

FROM ${BASE}
COPY --from=build /source/libraries /usr/share/culvert/libraries
RUN apt-get update -qq \
 && DEBIAN_FRONTEND=noninteractive xargs --arg-file /usr/share/culvert/libraries \
      apt-get install -qq --no-install-recommends ca-certificates \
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

# From the top of the checkout: docker build -f deploy/image/Dockerfile -t REGISTRY/inspan .
FROM debian:12 AS build
COPY . /src
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates patchelf \
    && /src/dev build && /src/deploy/image/kit.sh /src/build/bin /out/inspan

FROM debian:12-slim
RUN apt-get update && apt-get install --yes --no-install-recommends \
      ca-certificates libcurl4 libgrpc++1.51 libpq5 libprotobuf32 libssh-4 openssh-client \
    && rm -rf /var/lib/apt/lists/* && useradd --uid 1000 --create-home inspan
COPY --from=build /src/build/bin/ /usr/local/bin/
COPY --from=build /out/inspan /inspan
CMD ["inspan", "--help"]

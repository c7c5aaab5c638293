# Stand-ins for the official images, which the test cannot pull. Each has the
# entry point, the user and the health-check program of the image that it replaces.
FROM scratch AS base
COPY base /
ENV PATH=/bin

FROM base AS etcd
COPY etcd etcdctl /bin/

FROM base AS jaeger
COPY jaeger /bin/
USER 10001
ENTRYPOINT ["jaeger"]

FROM base AS prometheus
COPY prometheus /bin/
COPY --chown=65534:65534 empty /prometheus
USER 65534
ENTRYPOINT ["prometheus"]

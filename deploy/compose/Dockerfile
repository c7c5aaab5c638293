# `make image` builds this. Its context holds a static braid and an empty data/.
FROM scratch
COPY braid /usr/local/bin/braid
# A new volume takes its owner from this directory.
COPY --chown=65532:65532 data /data
ENV PATH=/usr/local/bin BRAID_DATA=/data
USER 65532:65532
EXPOSE 7400
ENTRYPOINT ["braid"]

FROM golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN make build

FROM debian:bookworm-slim
# tini reaps what an agent's commands leave behind.
RUN apt-get update \
	&& apt-get install -y --no-install-recommends ca-certificates tini tzdata \
	&& rm -rf /var/lib/apt/lists/* \
	&& useradd --create-home --uid 1000 chela \
	&& install -d -m 700 -o chela -g chela /home/chela/.chela
COPY --from=build /src/bin/ /usr/local/bin/
USER chela
WORKDIR /home/chela
VOLUME /home/chela/.chela
EXPOSE 18789
ENTRYPOINT ["tini", "--", "chela"]
CMD ["gateway", "--bind", "lan"]

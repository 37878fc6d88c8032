# The tests mostly wait for the control plane, so more of them run at once than there are cores.
THREADS ?= 6
# Scheduled as a batch, the tests' many processes interrupt each other less. That saves a fifth of their processor time.
BATCH = chrt --batch 0
PROFILE = test
KIND_IMAGE ?= kindest/node:v1.34.0@sha256:7416a61b42b1662ca6ca89f02028ac133a309a2a30ba309614e8ec94d976dc5a

E2E = cargo test --locked --profile $(PROFILE) --workspace --test e2e --
WITH_TOOLS = tools=$$(tests/tools) && PATH=$$tools:$$PATH
WITH_PROMETHEUS = prometheus=$$(tests/prometheus) && PATH=$$prometheus:$$PATH

GO_CLIENTS = ./controller-runtime ./deploy-tools
KOPF_CLIENT = tests/clients/kopf
VENV = target/clients/venv
# Unoptimised code compiles faster. The build and `go vet` share these flags, and so their cache.
GO_FLAGS = -gcflags='all=-N -l -dwarf=false'

.PHONY: demo test test-all test-chart test-clients test-docs test-limits test-model test-monitoring test-node test-installed
.PHONY: test-image-size test-packaged test-random kind-test
.PHONY: bench chaos clients fuzz image manifests offline reference lint lint-workspace lint-clients

demo:
	@scripts/demo

test:
	$(BATCH) cargo test --locked --workspace -- --test-threads=$(THREADS)
	$(MAKE) --jobs=2 --output-sync test-limits test-docs

# These two have fixed timeouts, so they do not run beside the other tests. Each takes about one core.
test-limits:
	$(E2E) --ignored --test-threads=1 process::limits:: jobs::calls::

test-docs:
	cargo build --locked --workspace --example operator
	$(E2E) --ignored --test-threads=3 demo::its_output readme:: ci::

chaos:
	$(foreach name,SEED WRITES JOBS FAULTS,FENCEPOST_CHAOS_$(name)=$($(name))) \
		$(E2E) --ignored --nocapture --quiet --test-threads=1 chaos::

fuzz:
	scripts/fuzz $(SECONDS)

test-all: test test-chart test-monitoring test-installed test-clients chaos test-packaged test-random test-image-size

test-random:
	FENCEPOST_TEST_SCALE=5 $(E2E) --nocapture --test-threads=4 ::random_writes process::crashes::

test-chart:
	$(WITH_TOOLS) $(E2E) --ignored install::values::

test-monitoring:
	$(WITH_PROMETHEUS) promtool test rules tests/cases/alerts.yaml
	$(WITH_PROMETHEUS) $(E2E) --ignored monitoring::

clients: $(VENV)/installed
	for client in $(GO_CLIENTS); do \
		go build -C tests/clients $(GO_FLAGS) -o "$(CURDIR)/target/clients/$$client" $$client || exit; \
	done

test-clients: clients
	cargo build --locked --workspace --example kube-rs-operator --example kube-rs-claimant --example kube-rs-tenant
	$(E2E) --ignored --test-threads=$(THREADS) clients::

# The node has no network, so all that the tests need is built and downloaded first.
offline:
	cargo test --locked --workspace --test e2e --no-run
	target/debug/fencepost sandbox -- true

test-node: offline
	$(WITH_TOOLS) tests/node-cluster sh -c \
		'$(E2E) --ignored --test-threads=4 node:: && $(E2E) --ignored --test-threads=4 how_tos::'

# The node's tests, and most of the others too, with Fencepost running as pods.
test-installed: image offline
	$(WITH_TOOLS) tests/node-cluster sh -c \
		'ctr -a "$$LAB/containerd.sock" -n k8s.io images import target/image.tar && tests/installed node:: how_tos::'

test-packaged:
	tests/packaged

kind-test: image
	kind create cluster --name fencepost --config tests/kind.yaml --image $(KIND_IMAGE) --kubeconfig target/kind.kubeconfig
	trap 'kind delete cluster --name fencepost --kubeconfig target/kind.kubeconfig' EXIT; \
		kind load image-archive --name fencepost target/image.tar && \
		$(WITH_TOOLS) FENCEPOST_TEST_KUBECONFIG=$(CURDIR)/target/kind.kubeconfig tests/installed

image:
	scripts/image

test-image-size:
	IMAGE_PROFILE=release scripts/image
	test "$$(wc -c <target/image.tar)" -lt 15000000 || { echo "the image is not under 15 MB" >&2; exit 1; }

reference:
	FENCEPOST_WRITE_REFERENCE=1 $(E2E) commands::reference::the_command
	FENCEPOST_WRITE_REFERENCE=1 cargo test --locked --workspace --lib job::schema

manifests:
	$(WITH_TOOLS) scripts/manifests

test-model:
	cargo test --locked --config profile.dev.package.fencepost-protocol.opt-level=2 --workspace --lib -- --ignored --nocapture model::

# The API server speaks HTTP/1.1 to a Service, but HTTP/2 to a loopback URL unless DISABLE_HTTP2 is set.
bench: clients
	cargo build --locked --release --workspace --example kube-rs-tenant
	$(WITH_TOOLS) DISABLE_HTTP2=1 cargo test --locked --release --workspace --test e2e -- \
		--ignored --nocapture --quiet --test-threads=1 bench::$(ONLY)

lint: lint-workspace lint-clients

lint-workspace:
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets --features image -- --deny warnings
	shellcheck .ci/run scripts/* tests/installed tests/node-cluster tests/packaged tests/prometheus tests/tools
	$(WITH_TOOLS) actionlint
	$(WITH_TOOLS) cargo deny --locked check bans licenses sources
	$(WITH_TOOLS) scripts/manifests --check

lint-clients: $(VENV)/installed
	unformatted=$$(gofmt -d tests/clients) && test -z "$$unformatted" || { echo "$$unformatted"; exit 1; }
	go vet -C tests/clients $(GO_FLAGS) $(GO_CLIENTS)
	$(VENV)/bin/ruff check $(KOPF_CLIENT)
	$(VENV)/bin/ruff format --check $(KOPF_CLIENT)
	$(VENV)/bin/mypy --strict --cache-dir target/clients/mypy $(KOPF_CLIENT)

$(VENV)/installed: $(KOPF_CLIENT)/requirements.txt $(KOPF_CLIENT)/requirements-lint.txt
	python3 -m venv --clear $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check $(addprefix --requirement ,$^)
	touch $@

# The tests mostly wait for the control plane, so more of them run at once than there are cores.
THREADS ?= 8

E2E = cargo test --locked --workspace --test e2e --
WITH_TOOLS = tools=$$(tests/tools) && PATH=$$tools:$$PATH

.PHONY: demo test test-all test-node lint

demo:
	@cargo test --locked --workspace --test e2e --no-run
	@echo
	@echo "Starting a real etcd, kube-apiserver and kube-controller-manager."
	@echo "There is no kubelet, so no container really runs: the demo ends each pod by writing its status."
	@$(E2E) --quiet --nocapture --test-threads=1 failures::

test:
	cargo test --locked --workspace -- --test-threads=$(THREADS)

test-all: test test-node

test-node:
	cargo test --locked --workspace --test e2e --no-run
	$(WITH_TOOLS) tests/node-cluster $(E2E) --ignored --test-threads=4 node::

lint:
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- --deny warnings

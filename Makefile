# Each target installs the tools that it needs, other than Rust: see test/toolchain/.
OCAML := test/toolchain/with-ocaml
TOOLS := $(OCAML) test/toolchain/with-python
INSTALLED := $(TOOLS) test/toolchain/with-build

# Runs a command on each file in turn, and stops at the first failure.
each = @set -e; for file in $(2); do echo "== $$file"; $(TOOLS) $(1) "$$file"; done

.PHONY: build run test test-suites test-oracles test-docs test-models test-install test-released \
	check-least test-least test-simulated test-gpu lint soak bench dist clean
.NOTPARALLEL:

build:
	$(OCAML) dune build

# make run [MODEL=file, index or folder] [DTYPE=bfloat16] [OUTPUT=converted.safetensors]
run:
	@$(OCAML) dune exec --no-print-directory ocaml/examples/convert.exe -- \
		$${DTYPE:+--dtype "$$DTYPE"} $${OUTPUT:+--output "$$OUTPUT"} $${MODEL:+-- "$$MODEL"}

test: test-suites test-oracles test-docs test-models

test-suites: build
	$(OCAML) dune test
	$(OCAML) cargo test --workspace --locked

test-oracles: build
	printf '%s\n' test/oracles/[a-z]*.py | $(TOOLS) xargs -n 1 -P 2 python

test-docs: build
	$(INSTALLED) python test/docs/run.py $(PAGES)

# The tokenizer takes half as long to build if it is not optimised.
test-models: build
	CARGO_PROFILE_RELEASE_OPT_LEVEL=0 ocaml/examples/models/build.sh
	$(TOOLS) python test/models/tiny.py

test-install: build
	$(INSTALLED) test/install/run.sh

test-released: build
	$(INSTALLED) test/released/run.sh

# With the least OCaml, dune and Rust that the package states: type checks, and the OCaml suites.
check-least:
	$(OCAML) --least dune build @check --build-dir _build-least
	$(OCAML) --least cargo check --quiet --workspace --locked --target-dir target/least

test-least:
	$(OCAML) --least dune test --build-dir _build-least

test-simulated:
	$(OCAML) test/gpu/run.sh simulated

test-gpu:
	$(TOOLS) test/gpu/run.sh cuda

lint:
	$(TOOLS) .ci/lint

soak: build check-least test-least test-simulated test-install
	$(call each,bash,$(sort $(wildcard test/soak/*.sh)))

bench:
	$(TOOLS) test/bench/run.sh $(ARGS)

dist:
	@.ci/dist _dist

clean:
	rm -rf _build _build-least _cargo _dist target

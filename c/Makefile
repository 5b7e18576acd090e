# make install [PREFIX=/usr/local] [DESTDIR=]   the libraries, the header and lanfirst.pc, for ELF systems
# make header                                   writes include/lanfirst.h again, with cbindgen 0.29

PREFIX ?= /usr/local
PROFILE ?= release
CARGO_TARGET_DIR ?= ../target

version := $(shell sed -n 's/^version = "\(.*\)"/\1/p' ../Cargo.toml)
# Structs may grow with each minor version, so that is part of the shared library's name.
soname := liblanfirst.so.$(basename $(version))
built := $(CARGO_TARGET_DIR)/$(patsubst dev,debug,$(PROFILE))
root := $(DESTDIR)$(PREFIX)

.PHONY: libraries install header

libraries:
	cargo rustc --locked --lib --profile $(PROFILE) --target-dir "$(CARGO_TARGET_DIR)" -- -C link-arg=-Wl,-soname,$(soname)

install: libraries
	install -d "$(root)/include" "$(root)/lib/pkgconfig"
	install -m 644 include/lanfirst.h "$(root)/include"
	install -m 644 "$(built)/liblanfirst_c.a" "$(root)/lib/liblanfirst.a"
	install -m 755 "$(built)/liblanfirst_c.so" "$(root)/lib/$(soname)"
	ln -sf $(soname) "$(root)/lib/liblanfirst.so"
	sed 's|@PREFIX@|$(abspath $(PREFIX))|; s|@VERSION@|$(version)|' lanfirst.pc.in >"$(root)/lib/pkgconfig/lanfirst.pc"

header:
	cbindgen --quiet --config cbindgen.toml --output include/lanfirst.h src/lib.rs

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| lanfirst_conformance::fuzz::node(input));

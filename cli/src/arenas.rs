//! Fitting glibc's allocator under a cap on address space.

use std::ffi::c_int;

use rlimit::{INFINITY, Resource};

const M_ARENA_MAX: c_int = -8;

// SAFETY: this is its signature in malloc.h, and it takes any two numbers.
#[allow(unsafe_code, reason = "no library offers this call")]
unsafe extern "C" {
    safe fn mallopt(parameter: c_int, value: c_int) -> c_int;
}

/// Each thread's arena reserves 64 MiB, so a dozen threads would use up a cap of 1 GiB with nothing in them.
pub fn limit() {
    if Resource::AS.get().is_ok_and(|(cap, _)| cap != INFINITY) {
        mallopt(M_ARENA_MAX, 2);
    }
}

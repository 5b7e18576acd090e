//! C's pointers, checked as far as they can be.

use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;
use std::{ptr, slice};

use crate::status::{Result, Status};

/// Call it for every pointer before changing anything, so that a null one has no effect.
pub(crate) fn required<T>(pointer: Option<T>) -> Result<T> {
    pointer.ok_or(Status::Null)
}

/// # Safety
///
/// `start` is null, or has `count` items that nothing changes during `'a`.
pub(crate) unsafe fn items<'a, T>(start: *const T, count: usize) -> Result<&'a [T]> {
    // SAFETY: the caller's promise, and the checks of `is_filled`.
    Ok(if is_filled(start, count)? { unsafe { slice::from_raw_parts(start, count) } } else { &[] })
}

/// # Safety
///
/// `start` is null, or has `count` items that nothing else uses during `'a`.
pub(crate) unsafe fn items_mut<'a, T>(start: *mut T, count: usize) -> Result<&'a mut [T]> {
    // SAFETY: as above.
    Ok(if is_filled(start, count)? { unsafe { slice::from_raw_parts_mut(start, count) } } else { &mut [] })
}

/// # Safety
///
/// `start` is null, or a string that ends in a zero and that nothing changes during `'a`.
pub(crate) unsafe fn text<'a>(start: *const c_char) -> Result<&'a str> {
    if start.is_null() {
        return Err(Status::Null);
    }
    // SAFETY: the caller's promise, and it is not null.
    unsafe { CStr::from_ptr(start) }.to_str().map_err(|_| Status::Invalid)
}

/// Copies a list out to C. `count` gets its length even if it does not fit.
///
/// # Safety
///
/// `start` is null, or has room for `capacity` items apart from `list`.
pub(crate) unsafe fn give<T: Copy>(
    list: &[T],
    start: *mut T,
    capacity: usize,
    count: Option<&mut MaybeUninit<usize>>,
) -> Result {
    is_filled(start, capacity)?;
    required(count)?.write(list.len());
    if list.len() > capacity {
        return Err(Status::ShortBuffer);
    }
    // SAFETY: the caller's promise. Any pointer will do for an empty list.
    unsafe { ptr::copy_nonoverlapping(list.as_ptr(), start, list.len()) };
    Ok(())
}

/// A null pointer stands for an empty list. No real list is half as long as the address space.
fn is_filled<T>(start: *const T, count: usize) -> Result<bool> {
    match count {
        0 => Ok(false),
        _ if start.is_null() => Err(Status::Null),
        _ if count > isize::MAX as usize / size_of::<T>() => Err(Status::Invalid),
        _ => Ok(true),
    }
}

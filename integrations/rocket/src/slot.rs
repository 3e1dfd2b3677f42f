//! Carries a value from one stage of a request to a later one.

use parking_lot::Mutex;
use rocket::Request;

/// Clones of a `LocalRequest` share their cache, so each value is filed under its request's address.
struct Slots<T>(Mutex<Vec<(usize, T)>>);

fn slots<'r, T: Send + 'static>(request: &'r Request<'_>) -> (usize, &'r Mutex<Vec<(usize, T)>>) {
    let Slots(slots) = request.local_cache(|| Slots(Mutex::default()));
    (std::ptr::from_ref(request).addr(), slots)
}

/// Replaces the request's value of this type.
pub(crate) fn put<T: Send + 'static>(request: &Request<'_>, value: T) {
    let (address, slots) = slots(request);
    let mut slots = slots.lock();
    slots.retain(|(owner, _)| *owner != address);
    slots.push((address, value));
}

pub(crate) fn take<T: Send + 'static>(request: &Request<'_>) -> Option<T> {
    let (address, slots) = slots(request);
    let mut slots = slots.lock();
    let position = slots.iter().position(|(owner, _)| *owner == address)?;
    Some(slots.swap_remove(position).1)
}

//! idempot for rocket.
